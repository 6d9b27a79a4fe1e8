#include "base/ids.h"

#include <algorithm>

#include "base/strings.h"

namespace berth {
namespace {

using Bits = unsigned __int128;

constexpr std::string_view kDigits = "0123456789abcdefghjkmnpqrstvwxyz";
constexpr size_t kUlidLength = 26;
constexpr uint64_t kLow48 = (uint64_t{1} << 48) - 1;

std::optional<ParsedJobId> ParseUlid(std::string_view text) {
  if (text.size() != kUlidLength || text[0] > '7') return std::nullopt;
  Bits bits = 0;
  for (const char c : Lower(text)) {
    const size_t digit = kDigits.find(c);
    if (digit == std::string_view::npos) return std::nullopt;
    bits = bits << 5 | digit;
  }
  return ParsedJobId{.number = static_cast<uint64_t>(bits >> 32) & kLow48,
                     .index = static_cast<uint32_t>(bits),
                     .submit_time_ms = static_cast<int64_t>(bits >> 80)};
}

}  // namespace

std::optional<JobRange> JobRange::Between(uint32_t low, uint32_t high) const {
  if (high < index) return std::nullopt;
  const uint64_t from = low <= index ? 0 : (uint64_t{low} - index + step - 1) / step;
  const uint64_t to = std::min(count - 1, (high - index) / step);
  if (from > to) return std::nullopt;
  return JobRange{number, At(static_cast<uint32_t>(from)).index,
                  static_cast<uint32_t>(to - from + 1), step};
}

std::string Ulid(JobId id, Time submitted) {
  const auto milliseconds = static_cast<uint64_t>(Micros(submitted) / 1000);
  Bits bits = Bits{milliseconds} << 80 | Bits{id.number & kLow48} << 32 | id.index;
  std::string text(kUlidLength, '0');
  for (auto digit = text.rbegin(); digit != text.rend(); ++digit, bits >>= 5) {
    *digit = kDigits[bits & 31];
  }
  return text;
}

std::string ShortId(JobId id, bool is_array) {
  return is_array ? fmt::format("{}_{}", id.number, id.index) : std::to_string(id.number);
}

Result<ParsedJobId> ParseJobId(std::string_view text) {
  text = Trim(text);
  if (const auto ulid = ParseUlid(text)) return *ulid;
  const auto [before, after] = SplitOnce(text, '_');
  const auto number = ParseInteger<uint64_t>(before);
  const auto index = after ? ParseInteger<uint32_t>(*after) : std::nullopt;
  if (!number || *number > kLow48 || after.has_value() != index.has_value()) {
    return Invalid("{} is not a job id; ids look like 4812, 4812_17 or a 26-character ULID",
                   Quoted(text));
  }
  return ParsedJobId{.number = *number, .index = index};
}

}  // namespace berth
