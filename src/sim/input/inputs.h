// Reads the simulator's input files into a workload.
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

// Recognizes each file by its content. It can be one of Armada's cluster, workload and scheduling
// files, a log in the Standard Workload Format (SWF), or one of Alibaba's CSV lists of nodes and
// pods. An error in a file starts with the file's name and the line.
//
// `swf_nodes` overrides the number of processors in an SWF log's header, and must be from 1
// to kMaxProcessors.
Result<Workload> ReadWorkload(std::span<const InputFile> files, std::optional<int64_t> swf_nodes);

// Hides the jobs' time limits from the scheduler. Their run times stay cut at the limits. Adds a
// warning if no job has one.
void IgnoreTimeLimits(Workload& workload);

// Gives every gang the preferred labels of `preference`, and its wait.
void AddPreference(const v1::Gang& preference, Workload& workload);

}  // namespace berth::sim
