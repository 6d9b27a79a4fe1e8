// The lists of labels that --topology and --prefer take, and how long a gang waits for the latter.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/time.h"
#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr size_t kMaxLevels = 6;
inline constexpr Duration kDefaultPreferWait = std::chrono::minutes(10);
// Nodes may be reserved for a gang while it waits, so the wait is no user's to stretch at will.
inline constexpr Duration kMaxPreferWait = std::chrono::hours(24);

// Parses "KEY[,KEY...]". The empty text is the empty list.
Result<std::vector<std::string>> ParseLevels(std::string_view text);
Result<Duration> ParsePreferWait(std::string_view text);
// Checks the gang's preferred labels and its wait.
Status ValidatePreference(const v1::Gang& gang);

// Zero if the gang prefers nothing.
Duration PreferWaitOf(const v1::Gang& gang);

}  // namespace berth
