#pragma once

#include <span>
#include <string_view>

namespace berth {

struct WebFile {
  std::string_view name;
  std::string_view content_type;
  std::string_view bytes;
};

// What web/tools/build.ts has made of the folder web/.
std::span<const WebFile> WebFiles();

}  // namespace berth
