#include "cli/admin/daemonizer.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {

Result<std::optional<int>> Daemonizer::Fork() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  const Fd heard(ends[0]);
  ready_ = Fd(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return SystemError("cannot start a process");
  if (pid == 0) {
    setsid();
    return std::nullopt;
  }
  ready_ = Fd();
  if (char byte = 0; read(heard.get(), &byte, 1) == 1) return 0;
  waitpid(pid, nullptr, 0);  // The child has failed, and has printed the cause itself.
  return kExitFailure;
}

Status Daemonizer::Finish(const Path& log, Folder folder) {
  ASSIGN_OR_RETURN(const Fd nothing, OpenFile("/dev/null", O_RDONLY));
  ASSIGN_OR_RETURN(const Fd output, OpenFile(log, O_WRONLY | O_CREAT | O_APPEND));
  Flush();
  dup2(nothing.get(), STDIN_FILENO);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  if (folder == Folder::kLeave && chdir("/") != 0) return SystemError("cannot enter /");
  [[maybe_unused]] const bool heard = WriteAll(std::exchange(ready_, {}).get(), "!");
  return Ok();
}

}  // namespace berth::cli
