// Errors that start with the path of a field: "containers[2].image: ...".
#pragma once

#include "base/status.h"

namespace berth {

// `status`, whose message starts with a path, as seen from above `path`.
inline Status Below(std::string_view path, const Status& status) {
  return status.ok() ? status : Error(status.code(), "{}.{}", path, MessageOf(status));
}

// Calls `visit(item)` until one fails.
template <class Items, class Visit>
Status ForEachAt(std::string_view path, Items&& items, Visit visit) {
  for (int at = 0; auto&& item : items) {
    if (const Status status = visit(item); !status.ok())
      return Below(fmt::format("{}[{}]", path, at), status);
    ++at;
  }
  return Ok();
}

}  // namespace berth
