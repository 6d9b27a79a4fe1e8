// How limits and the server's policy are written in flags and files.
#pragma once

#include <string>

#include "base/options.h"
#include "model/policy.h"

namespace berth::cli {

// For `serve` and `simulate`.
Options PolicyOptions(Policy& policy);

// "[CLASS:]RESOURCE=AMOUNT[@POOL]". The amount may be a percentage, or "none" to leave it unset.
Result<v1::Limit> ParseLimit(std::string_view text);
std::string FormatLimit(const v1::Limit& limit);

// "PER_SECOND[:BURST]".
Result<v1::RateLimit> ParseRateLimit(std::string_view text);

}  // namespace berth::cli
