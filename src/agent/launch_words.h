// What the commands and variables of a launch are made of, wherever it runs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "berth/agent/agent.pb.h"

namespace berth {

// Every process of a job starts with this variable, set to its job's ULID.
inline constexpr std::string_view kUlidVariable = "BERTH_JOB_ULID";

inline constexpr std::string_view kDefaultPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

using NodeLabels = google::protobuf::Map<std::string, std::string>;

// Its own, and those that every node has.
NodeLabels AllLabelsOf(const v1::NodeSpec& node);

// What berth sets, apart from CUDA_VISIBLE_DEVICES. The names last as long as the launch.
std::vector<std::pair<std::string_view, std::string>> OwnVariables(const agent::Launch& launch,
                                                                   const NodeLabels& labels);

// The indexes of its GPUs on the node, reserved ones included.
std::vector<uint32_t> GpusOf(const agent::Launch& launch);

// With its placeholders filled in.
std::string Fill(const std::string& text, const agent::Launch& launch);

// Its "#!" line as the kernel reads it: a program, and the rest as one argument.
std::vector<std::string> InterpreterOf(std::string_view script);

// A script is passed to its interpreter as `script_file`, so that may be on a file system where
// nothing can be executed.
std::vector<std::string> CommandOf(const agent::Launch& launch, const v1::Process& process,
                                   const std::string& script_file);

// As a shell would give, if runc's message says that the program is missing or cannot run.
std::optional<int> ExitCodeOfStartError(std::string_view message);

// Counts the init processes, then the main ones.
inline const v1::Process& ProcessAt(const v1::JobSpec& spec, int index) {
  return index < spec.init_size() ? spec.init(index) : spec.main(index - spec.init_size());
}
inline int CountProcesses(const v1::JobSpec& spec) { return spec.init_size() + spec.main_size(); }

// For OMP_NUM_THREADS, where nobody has set it. The job then also gets the number in
// kThreadsVariable, so that a job which it submits does not inherit it.
int64_t DefaultThreads(const agent::Launch& launch);
inline constexpr const char* kThreadsVariable = "BERTH_OMP_NUM_THREADS";

}  // namespace berth
