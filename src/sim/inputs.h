#pragma once

#include <optional>
#include <span>
#include <string>

#include "sim/workload.h"

namespace berth::sim {

struct InputFile {
  std::string name;
  std::string bytes;
};

// Tells the kinds of file apart by their content: Armada's cluster, workload and scheduling files,
// a log in the Standard Workload Format, and Alibaba's CSV lists of nodes and of pods. An error
// starts with the file and the line.
//
// `swf_nodes` replaces the size of the machine that a log's header gives.
Result<Workload> ReadWorkload(std::span<const InputFile> files, std::optional<int64_t> swf_nodes);

}  // namespace berth::sim
