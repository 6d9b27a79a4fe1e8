// Discovery of a host's NVIDIA GPUs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace berth {

struct FoundGpus {
  std::vector<uint32_t> indexes;  // As nvidia-smi numbers them.
  std::string model;              // "A100" or "RTX-4090"; empty if they differ.
};

// The GPUs that nvidia-smi lists, restricted to this process's CUDA_VISIBLE_DEVICES if that is set.
// Finds none if nvidia-smi is missing or fails, and logs a failure.
FoundGpus DiscoverGpus();

}  // namespace berth
