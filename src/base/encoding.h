#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

// The bytes of a text file as UTF-8, with its line ends as they are and without byte order marks.
// They must be UTF-8, or UTF-16 that starts with such a mark. An error starts with the number of
// the line.
Result<std::string> DecodeText(std::string_view bytes);

}  // namespace berth
