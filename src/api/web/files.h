// The web UI's files, which are compiled into the binary.
#pragma once

#include <span>
#include <string_view>

namespace berth {

struct WebFile {
  std::string_view name;
  std::string_view content_type;
  std::string_view bytes;
};

// Defined in a source file that web/tools/build.ts generates from the folder web/.
std::span<const WebFile> WebFiles();

}  // namespace berth
