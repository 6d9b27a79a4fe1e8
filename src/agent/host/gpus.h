#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace berth {

struct FoundGpus {
  std::vector<uint32_t> indexes;  // As nvidia-smi counts.
  std::string model;              // "A100" or "RTX-4090"; empty if they differ.
};

// Those that nvidia-smi lists and that this process's CUDA_VISIBLE_DEVICES, if it is set, leaves.
// None without that program; if it fails, that is logged.
FoundGpus DiscoverGpus();

}  // namespace berth
