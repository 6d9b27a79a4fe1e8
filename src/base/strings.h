// Small operations on strings. Some duplicate Abseil's, because Debian's Abseil has its own
// string_view type, and its functions do not accept std::string_view.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

struct StringHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
};

// A hash map that can be searched with a std::string_view. Its order is unspecified.
template <class Value>
using StringMap = absl::flat_hash_map<std::string, Value, StringHash, std::equal_to<>>;

// Often found in text that was pasted from a web page.
inline constexpr std::string_view kNoBreakSpace = "\u00A0";

std::string_view Trim(std::string_view text);
// These two change only ASCII letters.
std::string Lower(std::string_view text);
std::string Upper(std::string_view text);

// Keeps empty pieces.
std::vector<std::string_view> Split(std::string_view text, char separator);

struct SplitResult {
  std::string_view before;
  std::optional<std::string_view> after;  // Absent if there was no separator.
};
SplitResult SplitOnce(std::string_view text, char separator);

// Joins strings into one, with a NUL after each. UnpackWords reverses that.
template <class Strings>
std::string PackWords(const Strings& words) {
  std::string packed;
  for (const auto& word : words) packed.append(word).push_back('\0');
  return packed;
}
std::vector<std::string_view> UnpackWords(std::string_view packed);

// Returns nullopt unless all of `text` is a number that fits the type.
template <class Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}
// Likewise. Infinity and NaN are refused.
std::optional<double> ParseDouble(std::string_view text);

bool IsDnsLabel(std::string_view name);

// Makes text safe to show on a terminal. Invalid bytes, controls of writing direction, and control
// characters other than those in `keep` become escapes such as \x1b.
std::string Printable(std::string_view text, std::string_view keep = "");
// For user input in messages: printable, cut to 100 bytes, and in single quotes.
std::string Quoted(std::string_view text);

// Escapes text for HTML or XML, including the values of attributes.
std::string EscapeMarkup(std::string_view text);

// "1 job", "2 jobs".
std::string Plural(int64_t count, std::string_view noun);

// "; did you mean 'memory'?" if one of `known` is close to `word`, and otherwise empty.
std::string Suggestion(std::string_view word, std::span<const std::string_view> known);

}  // namespace berth
