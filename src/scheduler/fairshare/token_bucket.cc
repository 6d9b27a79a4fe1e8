#include "scheduler/fairshare/token_bucket.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace berth::scheduler {

void TokenBucket::SetLimit(const v1::RateLimit& limit) {
  const bool was_off = per_second_ == 0;
  per_second_ = limit.per_second();
  burst_ = limit.burst() > 0 ? static_cast<double>(limit.burst()) : std::ceil(per_second_);
  tokens_ = was_off ? burst_ : std::min(tokens_, burst_);
}

std::optional<SteadyTime> TokenBucket::Refill(SteadyTime now) {
  const double passed = Seconds(now - std::exchange(filled_at_, now));
  tokens_ = std::min(burst_, tokens_ + per_second_ * passed);
  if (tokens_ >= 1 - 1e-9) return std::nullopt;
  return now +
         std::chrono::ceil<Duration>(std::chrono::duration<double>((1 - tokens_) / per_second_));
}

}  // namespace berth::scheduler
