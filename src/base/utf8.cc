#include "base/utf8.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace berth {
namespace {

constexpr size_t kMaxCharacterBytes = 4;
constexpr std::string_view kByteOrderMark = "\uFEFF";
constexpr std::string_view kUtf16LittleEndianMark = "\xFF\xFE";
constexpr std::string_view kUtf16BigEndianMark = "\xFE\xFF";

size_t ValidPrefixLength(std::string_view text) {
  return utf8::find_invalid(text.begin(), text.end()) - text.begin();
}

struct DecodedText {
  std::string text;  // Up to the first invalid character.
  bool is_complete = false;
};

DecodedText DecodeUtf8(std::string_view bytes) {
  const size_t length = ValidPrefixLength(bytes);
  return {std::string(bytes.substr(0, length)), length == bytes.size()};
}

// `bytes` starts with a byte order mark.
DecodedText DecodeUtf16(std::string_view bytes) {
  const size_t high = bytes.starts_with(kUtf16BigEndianMark) ? 0 : 1;
  std::u16string units;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) << 8 |
                                   static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  DecodedText decoded{.is_complete = bytes.size() % 2 == 0};
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(decoded.text));
  } catch (const utf8::exception&) {
    decoded.is_complete = false;
  }
  return decoded;
}

}  // namespace

bool IsUtf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

// utf8::replace_invalid would give one U+FFFD for a whole bad sequence, and not one for each byte.
std::string ToValidUtf8(std::string_view text) {
  std::string valid;
  while (true) {
    const size_t length = ValidPrefixLength(text);
    valid += text.substr(0, length);
    if (length == text.size()) return valid;
    valid += "\uFFFD";
    text.remove_prefix(length + 1);
  }
}

std::string_view Utf8Prefix(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  // The search is bounded because invalid text can consist of continuation bytes alone.
  const size_t shortest = max_bytes - std::min(max_bytes, kMaxCharacterBytes);
  size_t length = max_bytes;
  while (length > shortest && utf8::internal::is_trail(text[length])) --length;
  return text.substr(0, length);
}

std::string Shorten(std::string_view text, size_t max_bytes) {
  std::string valid = ToValidUtf8(text.substr(0, max_bytes));
  std::erase(valid, '\0');
  // Replacing a byte with U+FFFD adds two bytes, so the text may be too long again.
  valid.resize(Utf8Prefix(valid, max_bytes).size());
  return valid;
}

CodePoint FirstCodePoint(std::string_view text) {
  if (!text.empty() && absl::ascii_isascii(text[0])) return {static_cast<uint32_t>(text[0]), 1};
  if (ValidPrefixLength(text.substr(0, kMaxCharacterBytes)) == 0) return {};
  const char* next = text.data();
  const uint32_t value = utf8::unchecked::next(next);
  return {value, static_cast<size_t>(next - text.data())};
}

std::u16string ToUtf16(std::string_view text) {
  std::u16string units;
  units.reserve(text.size());
  utf8::unchecked::utf8to16(text.begin(), text.end(), std::back_inserter(units));
  return units;
}

std::optional<uint32_t> DecodeSurrogatePair(char16_t high, char16_t low) {
  if (!utf8::internal::is_lead_surrogate(high) || !utf8::internal::is_trail_surrogate(low))
    return std::nullopt;
  const std::array<char16_t, 2> units = {high, low};
  std::string character;
  utf8::unchecked::utf16to8(units.begin(), units.end(), std::back_inserter(character));
  return FirstCodePoint(character).value;
}

Result<std::string> DecodeText(std::string_view bytes) {
  const bool is_utf16 =
      bytes.starts_with(kUtf16LittleEndianMark) || bytes.starts_with(kUtf16BigEndianMark);
  auto [text, is_complete] = is_utf16 ? DecodeUtf16(bytes) : DecodeUtf8(bytes);
  if (const size_t nul = text.find('\0'); !is_complete || nul != std::string::npos) {
    const std::string_view good = std::string_view(text).substr(0, nul);
    return Invalid("{}: this is not {} text; save the file as UTF-8",
                   std::max(std::ranges::count(good, '\n'), std::ranges::count(good, '\r')) + 1,
                   is_utf16 ? "UTF-16" : "UTF-8");
  }
  size_t start = 0;
  while (std::string_view(text).substr(start).starts_with(kByteOrderMark))
    start += kByteOrderMark.size();
  text.erase(0, start);
  // Files that were concatenated have a mark at the start of each part.
  absl::StrReplaceAll({{"\n\uFEFF", "\n"}}, &text);
  return std::move(text);
}

Result<std::string> DecodeTextFile(std::string_view bytes) {
  ASSIGN_OR_RETURN(std::string text, DecodeText(bytes));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  return text;
}

}  // namespace berth
