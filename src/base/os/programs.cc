#include "base/os/programs.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth {
namespace {

// Above every descriptor that a program is given, so that no dup2 overwrites the source of another.
constexpr int kFirstSpareDescriptor = 16;
// The interval of polling. With pidfd_open an exit is noticed at once, and only older kernels wait
// this long.
constexpr int kExitCheckMs = 100;

std::vector<char*> PointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<int> AwaitExit(pid_t pid, Duration limit, int abandon_on) {
  const Fd exited(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const SteadyTime deadline = SteadyNow() + limit;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    std::array<pollfd, 2> watched = {{{exited.get(), POLLIN}, {abandon_on, POLLIN}}};
    poll(watched.data(), watched.size(), kExitCheckMs);
    if (watched[1].revents == 0 && SteadyNow() < deadline) continue;
    kill(-pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    if (watched[1].revents != 0) return Error(Code::kCancelled, "it was stopped");
    return Error(Code::kDeadlineExceeded, "it did not finish within {}", FormatDuration(limit));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Result<std::string> ReadBack(const Fd& file) {
  return ReadFile(fmt::format("/proc/self/fd/{}", file.get()));
}

}  // namespace

std::vector<std::string> EnvironmentForPrograms() {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("BERTH_") && IsUtf8(variable)) variables.emplace_back(variable);
  }
  return variables;
}

std::optional<Path> FindProgram(const std::string& name,
                                const std::vector<std::string>& environment) {
  if (name.find('/') != std::string::npos)
    return Exists(name) ? std::optional<Path>(name) : std::nullopt;
  std::string folders;
  for (const std::string& variable : environment) {
    if (variable.starts_with("PATH=")) folders = variable.substr(5) + ":";
  }
  folders += "/usr/sbin:/usr/bin";
  for (const std::string_view folder : Split(folders, ':')) {
    Path file = Path(folder) / name;
    if (file.is_absolute() && access(file.c_str(), X_OK) == 0) return file;
  }
  return std::nullopt;
}

Result<pid_t> StartProgram(const Program& program) {
  const std::string& name = program.words.front();
  const std::optional<Path> file =
      program.file.empty() ? FindProgram(name, program.environment) : program.file;
  if (!file) return Error(Code::kNotFound, "the program {} is not found", Quoted(name));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
  std::vector<Fd> spares;
  for (const auto& [child_fd, parent_fd] : program.descriptors) {
    const Fd& spare = spares.emplace_back(fcntl(parent_fd, F_DUPFD_CLOEXEC, kFirstSpareDescriptor));
    posix_spawn_file_actions_adddup2(&files, spare.get(), child_fd);
  }
  // Close all other descriptors. Libraries open sockets without O_CLOEXEC, so the child would
  // otherwise keep the server's ports open.
  int unused = STDERR_FILENO + 1;
  for (; program.descriptors.lower_bound(unused) != program.descriptors.end(); ++unused) {
    if (!program.descriptors.contains(unused)) posix_spawn_file_actions_addclose(&files, unused);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, unused);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, file->c_str(), &files, &attributes, PointersTo(program.words).data(),
                  PointersTo(program.environment).data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error == 0) return pid;
  return Error(Code::kUnavailable, "cannot run {}: {}", Quoted(name), ErrnoText(error));
}

Result<std::string> RunProgram(Program program, Duration limit, int abandon_on) {
  const Fd out(memfd_create("stdout", MFD_CLOEXEC));
  const Fd err(memfd_create("stderr", MFD_CLOEXEC));
  if (!out || !err) return SystemError("cannot make a file in memory");
  program.descriptors.insert({{STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}});
  ASSIGN_OR_RETURN(const pid_t pid, StartProgram(program));
  const Result<int> code = AwaitExit(pid, limit, abandon_on);
  RETURN_IF_ERROR(Within(program.words.front(), code.status()));
  if (*code == 0) return ReadBack(out);
  const std::string stderr_text = ReadBack(err).value_or("");
  const std::string_view last = Split(Trim(stderr_text), '\n').back();
  if (last.empty())
    return Error(Code::kUnknown, "{} exited with code {}", program.words.front(), *code);
  return Error(Code::kUnknown, "{}", ToValidUtf8(last));
}

}  // namespace berth
