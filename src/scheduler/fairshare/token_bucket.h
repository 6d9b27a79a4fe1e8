// Rate limits on the starts of jobs.
#pragma once

#include <optional>

#include "base/time.h"
#include "berth/v1/types.pb.h"

namespace berth::scheduler {

// Each start takes a token, and tokens come back at a fixed rate. One token is enough for a gang of
// any size, which overdraws the bucket: at 1 a second, a gang of 8 delays the next start by 8 s.
class TokenBucket {
 public:
  void SetLimit(const v1::RateLimit& limit);
  // Nothing if a job may start now. Otherwise the time at which one may.
  std::optional<SteadyTime> Delay(SteadyTime now) {
    return per_second_ == 0 ? std::nullopt : Refill(now);
  }
  void Take(int64_t starts) { tokens_ -= per_second_ > 0 ? static_cast<double>(starts) : 0; }

 private:
  std::optional<SteadyTime> Refill(SteadyTime now);

  double per_second_ = 0;  // 0 means no limit.
  double burst_ = 0;
  double tokens_ = 0;
  SteadyTime filled_at_;
};

}  // namespace berth::scheduler
