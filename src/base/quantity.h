// Parsing and formatting amounts of resources. Parsing is exact, without floating point, and
// fractions round up.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

// Reads a quantity in a pod spec, with Kubernetes' meanings: "1G" is 10^9, "1Gi" 2^30, "100m" a
// tenth and "12e6" 12,000,000. Returns the amount times 10^`decimals`, so 3 gives thousandths.
// Negative amounts and those above limits::kQuantity are refused.
Result<int64_t> ParseKubernetesQuantity(std::string_view text, int decimals);

// The functions below are for flags and berth's own files.

// "2", "0.5" or "500m", as thousandths of a CPU.
Result<int64_t> ParseCpus(std::string_view text);

// "4G", "4GB", "4Gi" and "4GiB" all mean 4 x 2^30. "4" and "512m" are ambiguous, and the error says
// what to write instead.
Result<int64_t> ParseBytes(std::string_view text);

// A whole number, or a size as ParseBytes reads it.
Result<int64_t> ParseCount(std::string_view text);

// "2", "0.15".
std::string FormatCpus(int64_t millis);

// "512Mi", "1.5Gi", "100B".
std::string FormatBytes(int64_t bytes);

}  // namespace berth
