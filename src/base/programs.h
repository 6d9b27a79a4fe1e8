// Running other programs.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/time.h"

namespace berth {

// It starts in a session of its own, with every signal at its default.
struct Program {
  std::vector<std::string> words;
  std::vector<std::string> environment;  // NAME=value.
  // Its descriptors, by which of ours they are. The standard three default to /dev/null, and it
  // gets no others.
  std::map<int, int> descriptors;
  std::string file;  // Default: the first word, which is looked for in the PATH of `environment`.
};

// This process's, without berth's own variables, which can hold its token.
std::vector<std::string> EnvironmentForPrograms();

std::optional<Path> FindProgram(const std::string& name,
                                const std::vector<std::string>& environment);

// The caller must wait for it.
Result<pid_t> StartProgram(const Program& program);

// Returns its stdout or, if it fails, the last line of its stderr. It is killed after `limit`, or
// when the descriptor `abandon_on` has input or is closed.
Result<std::string> RunProgram(Program program, Duration limit, int abandon_on = -1);

}  // namespace berth
