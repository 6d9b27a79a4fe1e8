#include "base/encoding.h"

#include <absl/strings/str_replace.h>
#include <iconv.h>

#include <algorithm>
#include <cstdint>

namespace berth {

Result<std::string> DecodeText(std::string_view bytes) {
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  const char* encoding = is_utf16 ? "UTF-16" : "UTF-8";
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return Invalid("1: this system cannot read {}; save the file as UTF-8", encoding);
  std::string text(bytes.size() * (is_utf16 ? 2 : 1), '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  if (in_left > 0) iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  text.resize(text.size() - out_left);

  if (const size_t nul = text.find('\0'); in_left > 0 || nul != std::string::npos) {
    const std::string_view good = std::string_view(text).substr(0, nul);
    return Invalid("{}: this is not {} text; save the file as UTF-8",
                   std::max(std::ranges::count(good, '\n'), std::ranges::count(good, '\r')) + 1,
                   encoding);
  }
  constexpr std::string_view kMark = "\uFEFF";
  size_t start = 0;
  while (std::string_view(text).substr(start).starts_with(kMark)) start += kMark.size();
  text.erase(0, start);
  // Files that were joined keep their marks.
  absl::StrReplaceAll({{"\n\uFEFF", "\n"}}, &text);
  return text;
}

}  // namespace berth
