// Running other programs.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "base/time.h"

namespace berth {

// What to run. The process gets a session of its own, and default handling of every signal.
struct Program {
  std::vector<std::string> words;
  std::vector<std::string> environment;  // NAME=value.
  // Maps each of the child's descriptors to the one of ours that it copies. Stdin, stdout and
  // stderr default to /dev/null, and no other descriptor is inherited.
  std::map<int, int> descriptors;
  std::string file;  // The executable. By default the first word, as FindProgram resolves it.
};

// This process's environment, less variables that are not UTF-8 and the BERTH_ variables, which can
// hold a token.
std::vector<std::string> EnvironmentForPrograms();

// Searches the PATH of `environment`, then /usr/sbin and /usr/bin. A name with a "/" is not
// searched for.
std::optional<Path> FindProgram(const std::string& name,
                                const std::vector<std::string>& environment);

// The caller must reap the child with waitpid.
Result<pid_t> StartProgram(const Program& program);

// Runs the program to its end, and returns its stdout. If it fails, the error is the last line of
// its stderr. Its process group is killed after `limit` (kDeadlineExceeded), or when the descriptor
// `abandon_on` becomes readable or its other end is closed (kCancelled).
Result<std::string> RunProgram(Program program, Duration limit, int abandon_on = -1);

}  // namespace berth
