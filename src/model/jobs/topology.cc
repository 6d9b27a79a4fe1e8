#include "model/jobs/topology.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/strings.h"
#include "model/validation/names.h"

namespace berth {
namespace {

Status ValidateLevels(const std::vector<std::string>& keys) {
  if (keys.size() > kMaxLevels)
    return Invalid("there are more than the limit of {} labels", kMaxLevels);
  for (const std::string& key : keys) {
    RETURN_IF_ERROR(ValidateLabelKey(key));
    if (std::ranges::count(keys, key) > 1) return Invalid("{} is named twice", Quoted(key));
  }
  return Ok();
}

Status ValidatePreferWait(int64_t wait_ms) {
  if (wait_ms >= 0 && wait_ms <= Millis(kMaxPreferWait)) return Ok();
  return Invalid("it must be from 0 to 24h; to wait for one domain without a limit, use --uniform");
}

}  // namespace

Result<std::vector<std::string>> ParseLevels(std::string_view text) {
  std::vector<std::string> keys;
  if (text.empty()) return keys;
  std::ranges::transform(Split(text, ','), std::back_inserter(keys),
                         [](std::string_view key) { return std::string(Trim(key)); });
  RETURN_IF_ERROR(ValidateLevels(keys));
  return keys;
}

Result<Duration> ParsePreferWait(std::string_view text) {
  ASSIGN_OR_RETURN(const Duration wait, ParseDuration(text));
  RETURN_IF_ERROR(ValidatePreferWait(Millis(wait)));
  return wait;
}

Status ValidatePreference(const v1::Gang& gang) {
  const auto& keys = gang.preferred_labels();
  RETURN_IF_ERROR(Within("preferred_labels", ValidateLevels({keys.begin(), keys.end()})));
  if (gang.prefer_wait_ms() != 0 && keys.empty())
    return Invalid("--prefer-wait needs --prefer, which says what to wait for");
  return Within("prefer_wait_ms", ValidatePreferWait(gang.prefer_wait_ms()));
}

Duration PreferWaitOf(const v1::Gang& gang) {
  if (gang.preferred_labels().empty()) return {};
  if (!gang.has_prefer_wait_ms()) return kDefaultPreferWait;
  return std::chrono::milliseconds(gang.prefer_wait_ms());
}

}  // namespace berth
