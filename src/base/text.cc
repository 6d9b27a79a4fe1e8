#include "base/text.h"

#include <iconv.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace berth {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// The length of the character that starts `text`, or 0 if it is not valid UTF-8.
size_t CharacterLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const size_t length = 2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  return overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000) ? 0 : length;
}

size_t ValidPrefix(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const size_t length = CharacterLength(text.substr(at));
    if (length == 0) break;
    at += length;
  }
  return at;
}

// Counts a swap of neighbours as one edit.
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

// Goes by the byte order mark or, without one, by the zero byte of a first ASCII character.
const char* Utf16Flavour(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

// Where `bytes` are broken, the result ends in a byte that is not UTF-8.
std::string ConvertToUtf8(std::string_view bytes, const char* encoding) {
  std::string text(bytes.size() * 2, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (in_left > 0) text += '\xFF';
  return text;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string Upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

Halves SplitOnce(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::optional<std::string_view> rest = text; rest;) {
    const Halves halves = SplitOnce(*rest, separator);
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

bool IsUtf8(std::string_view text) { return ValidPrefix(text) == text.size(); }

std::string ToValidUtf8(std::string_view text) {
  std::string valid;
  while (true) {
    const size_t length = ValidPrefix(text);
    valid += text.substr(0, length);
    if (length == text.size()) return valid;
    valid += "\uFFFD";
    text.remove_prefix(length + 1);
  }
}

std::string Shorten(std::string_view text, size_t most_bytes) {
  std::string valid = ToValidUtf8(text.substr(0, most_bytes));
  std::erase(valid, '\0');
  size_t end = std::min(valid.size(), most_bytes);
  while ((valid[end] & 0xC0) == 0x80) --end;
  valid.resize(end);
  return valid;
}

bool IsDnsLabel(std::string_view name) {
  return !name.empty() && name.size() <= 63 && name.front() != '-' && name.back() != '-' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

std::string Printable(std::string_view text, std::string_view keep) {
  std::string safe;
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text[0]);
    const size_t length = CharacterLength(text);
    const bool control =
        lead < 0x20 || lead == 0x7F ||
        (length == 2 && lead == 0xC2 && static_cast<unsigned char>(text[1]) < 0xA0);
    if ((length > 0 && !control) || keep.find(text[0]) != std::string_view::npos) {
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
  size_t length = 100;
  if (text.size() <= length) return fmt::format("'{}'", Printable(text));
  while (length > 96 && (text[length] & 0xC0) == 0x80) --length;
  return fmt::format("'{}...'", Printable(text.substr(0, length)));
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
  const std::string typed = Lower(word);
  std::string_view best;
  std::pair<size_t, size_t> best_distances = {typed.size() / 4 + 2, 0};
  for (const std::string_view candidate : known) {
    const std::string lower = Lower(candidate);
    const size_t edits = EditDistance(typed, lower);
    size_t distance = edits;
    // "mem" for "memory", "timeout" for "time".
    if (std::min(typed.size(), lower.size()) >= 3 &&
        (lower.starts_with(typed) || typed.starts_with(lower))) {
      distance = std::min(distance, typed.size() / 4 + 1);
    }
    if (std::pair(distance, edits) < best_distances) {
      best = candidate;
      best_distances = {distance, edits};
    }
  }
  return best.empty() ? "" : fmt::format("; did you mean '{}'?", best);
}

Result<std::string> DecodeTextFile(std::string_view bytes) {
  std::string converted;
  if (const char* flavour = Utf16Flavour(bytes)) bytes = converted = ConvertToUtf8(bytes, flavour);
  while (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());

  std::string text;
  text.reserve(bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (i + 1 == bytes.size() || bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  if (const size_t good = std::min(ValidPrefix(text), text.find('\0')); good < text.size()) {
    return Invalid("{}: this is not UTF-8 or UTF-16 text; save the file as UTF-8",
                   std::ranges::count(std::string_view(text).substr(0, good), '\n') + 1);
  }
  return text;
}

}  // namespace berth
