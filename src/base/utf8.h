// Validating, cutting and converting Unicode text. utfcpp does the decoding, and only utf8.cc
// includes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

bool IsUtf8(std::string_view text);
// Replaces each byte that is not part of a valid character with U+FFFD. Protobuf's string fields
// accept only UTF-8, so text from files, programs and peers goes through this first.
std::string ToValidUtf8(std::string_view text);

// The first `max_bytes` of `text`, or a little less if the cut would split a character.
std::string_view Utf8Prefix(std::string_view text, size_t max_bytes);
// Makes any bytes fit to store: valid UTF-8 without NULs, and at most `max_bytes` long.
std::string Shorten(std::string_view text, size_t max_bytes);

struct CodePoint {
  uint32_t value = 0;
  size_t bytes = 0;  // Its length in UTF-8.
};
// Both members are 0 if `text` does not start with a valid character.
CodePoint FirstCodePoint(std::string_view text);

// `text` must be valid UTF-8.
std::u16string ToUtf16(std::string_view text);
// The code point that two UTF-16 units encode, or nullopt if they are not a surrogate pair.
std::optional<uint32_t> DecodeSurrogatePair(char16_t high, char16_t low);

// Converts the contents of a text file to UTF-8 without byte order marks. The file must be UTF-8,
// or UTF-16 that starts with a byte order mark, and must hold no NUL. An error starts with the line
// number ("3: ..."), so that the caller can put the file's name before it.
Result<std::string> DecodeText(std::string_view bytes);
// Like DecodeText, and also turns "\r\n" and "\r" into "\n".
Result<std::string> DecodeTextFile(std::string_view bytes);

}  // namespace berth
