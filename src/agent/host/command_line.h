// What a process of a job is started with.
#pragma once

#include <string>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/launch_words.h"
#include "berth/agent/agent.pb.h"

namespace berth {

struct CommandLine {
  std::string program;  // As it was named.
  std::vector<std::string> arguments;
  std::vector<std::string> candidates;  // The paths at which to look for the program, in order.
  std::string environment;              // NAME=value, each followed by a NUL.
  std::string directory;
  bool directory_is_default = false;  // The root stands in for a home that is missing.
};

// What the keeper has made for the process.
struct RunFiles {
  std::string script;  // Holds its script, if it has one.
  std::string temporary_folder;
};

CommandLine MakeCommandLine(const agent::Launch& launch, const v1::Process& process,
                            const Account& account, const NodeLabels& labels,
                            const RunFiles& files);

}  // namespace berth
