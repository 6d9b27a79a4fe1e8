// Helpers for error messages that start with the path of a field, such as "containers[2].image:
// ...".
#pragma once

#include "base/status.h"

namespace berth {

// Prepends `path` to the field path that the message starts with. With "containers[2]", the error
// "image: ..." becomes "containers[2].image: ...".
inline Status UnderField(std::string_view path, const Status& status) {
  return status.ok() ? status : Error(status.code(), "{}.{}", path, MessageOf(status));
}

// Calls `visit(item)` for each item until one fails, and prepends "path[index]" to that error.
template <class Items, class Visit>
Status ForEachAt(std::string_view path, Items&& items, Visit visit) {
  for (int at = 0; auto&& item : items) {
    if (const Status status = visit(item); !status.ok())
      return UnderField(fmt::format("{}[{}]", path, at), status);
    ++at;
  }
  return Ok();
}

}  // namespace berth
