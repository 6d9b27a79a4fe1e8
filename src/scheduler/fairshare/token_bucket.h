// Rate limits on the starts of jobs.
#pragma once

#include <optional>

#include "base/time.h"
#include "berth/v1/types.pb.h"

namespace berth::scheduler {

// Allows so many starts a second. A gang may overdraw it, so that none is too large to start.
class TokenBucket {
 public:
  void SetLimit(const v1::RateLimit& limit);
  // When the next start is allowed, if not now.
  std::optional<SteadyTime> Delay(SteadyTime now) {
    return per_second_ == 0 ? std::nullopt : Refill(now);
  }
  void Take(int64_t starts) { tokens_ -= per_second_ > 0 ? static_cast<double>(starts) : 0; }

 private:
  std::optional<SteadyTime> Refill(SteadyTime now);

  double per_second_ = 0;  // No limit.
  double burst_ = 0;
  double tokens_ = 0;
  SteadyTime filled_at_;
};

}  // namespace berth::scheduler
