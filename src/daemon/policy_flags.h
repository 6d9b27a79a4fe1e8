// The flags for the scheduling policy.
#pragma once

#include "model/policy.h"
#include "text/options.h"

namespace berth {

// The flags that `serve` and `simulate` share. `policy` must outlive the options.
Options PolicyOptions(Policy& policy);

// Parses "PER_SECOND[:BURST]", such as "0.5:10".
Result<v1::RateLimit> ParseRateLimit(std::string_view text);

}  // namespace berth
