#include "base/strings.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/utf8.h"

namespace berth {
namespace {

// Whether `code` is a control of writing direction, or Unicode's line or paragraph separator.
bool IsLayoutControl(uint32_t code) {
  return code == 0x061C || code == 0x200E || code == 0x200F || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string PlainWord(std::string_view word) {
  return Lower(word.substr(std::min(word.find_first_not_of('-'), word.size())));
}

// The Damerau-Levenshtein distance, in which swapping two neighbours counts as one edit.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string Lower(std::string_view text) {
  return absl::AsciiStrToLower({text.data(), text.size()});
}

std::string Upper(std::string_view text) {
  return absl::AsciiStrToUpper({text.data(), text.size()});
}

SplitResult SplitOnce(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::optional<std::string_view> rest = text; rest;) {
    const SplitResult halves = SplitOnce(*rest, separator);
    pieces.push_back(halves.before);
    rest = halves.after;
  }
  return pieces;
}

std::vector<std::string_view> UnpackWords(std::string_view packed) {
  std::vector<std::string_view> words = Split(packed, '\0');
  words.pop_back();
  return words;
}

std::optional<double> ParseDouble(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool IsDnsLabel(std::string_view name) {
  return !name.empty() && name.size() <= 63 && name.front() != '-' && name.back() != '-' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

std::string Printable(std::string_view text, std::string_view keep) {
  std::string safe;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const auto [code, length] = FirstCodePoint(text);
    const bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    if (IsLayoutControl(code)) {
      safe += fmt::format("\\u{:04x}", code);
      text.remove_prefix(length);
    } else if (length > 0 && (!control || keep.find(text[0]) != std::string_view::npos)) {
      safe += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      safe += lead == '\n' ? "\\n" : fmt::format("\\x{:02x}", lead);
      text.remove_prefix(1);
    }
  }
  return safe;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxQuotedBytes = 100;
  return fmt::format("'{}{}'", Printable(Utf8Prefix(text, kMaxQuotedBytes)),
                     text.size() > kMaxQuotedBytes ? "..." : "");
}

std::string EscapeMarkup(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{:d};", c) : std::string(1, c);
  }
  return escaped;
}

std::string Plural(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Suggestion(std::string_view word, std::span<const std::string_view> known) {
  if (word.empty() || word.size() > 100) return "";
  const std::string typed = PlainWord(word);
  // Allow about one edit in four letters. With more, a short word would match unrelated ones.
  const size_t max_edits = (typed.size() + 2) / 4;
  std::string_view best;
  std::pair<size_t, size_t> best_distances = {max_edits + 1, 0};
  for (const std::string_view candidate : known) {
    const std::string lower = PlainWord(candidate);
    const size_t edits = EditDistance(typed, lower);
    size_t distance = edits;
    // A prefix counts as close too: "mem" suggests "memory", and "timeout" suggests "time".
    if (std::min(typed.size(), lower.size()) >= 3 &&
        (lower.starts_with(typed) || typed.starts_with(lower))) {
      distance = std::min(distance, max_edits);
    }
    if (std::pair(distance, edits) < best_distances) {
      best = candidate;
      best_distances = {distance, edits};
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

}  // namespace berth
