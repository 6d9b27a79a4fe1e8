// The flags for the scheduling policy, and the text form of limits.
#pragma once

#include <string>

#include "model/policy.h"
#include "text/options.h"

namespace berth {

// The flags that `serve` and `simulate` share. `policy` must outlive the options.
Options PolicyOptions(Policy& policy);

// Parses "[CLASS:]RESOURCE=AMOUNT[@POOL]", such as "gpu=8". The amount may be a percentage, or
// "none" to leave it unset.
Result<v1::Limit> ParseLimit(std::string_view text);
std::string FormatLimit(const v1::Limit& limit);

// Parses "PER_SECOND[:BURST]", such as "0.5:10".
Result<v1::RateLimit> ParseRateLimit(std::string_view text);

}  // namespace berth
