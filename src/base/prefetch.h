// Asks the processor for memory ahead of its use.
#pragma once

#include <cstddef>

namespace berth {

// Starts to load all of the object's cache lines, and does not wait for them.
template <class T>
void PrefetchObject(const T& object) {
  constexpr size_t kCacheLineBytes = 64;
  const char* bytes = reinterpret_cast<const char*>(&object);
  for (size_t at = 0; at < sizeof(T); at += kCacheLineBytes) __builtin_prefetch(bytes + at);
}

}  // namespace berth
