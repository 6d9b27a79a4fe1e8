// A search order for lists in which neighbours tend to be alike.
#pragma once

#include <cstddef>

namespace berth {

// Whether `matches(size_t)` holds for a number below `count`. It samples the whole range first, and
// then fills the gaps. So where a tenth of the nodes have GPUs, it finds one within the sample,
// even if they all joined last.
template <class Matches>
bool AnyInStrides(size_t count, Matches matches) {
  constexpr size_t kSampleSize = 64;
  const size_t stride = count / kSampleSize + 1;
  for (size_t first = 0; first < stride; ++first) {
    for (size_t at = first; at < count; at += stride) {
      if (matches(at)) return true;
    }
  }
  return false;
}

}  // namespace berth
