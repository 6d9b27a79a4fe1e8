#include "agent/host/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/limits.h"
#include "base/text.h"

namespace berth {
namespace {

enum class Stage {
  kNone,
  kFork,
  kEnclosure,
  kAccount,
  kDirectory,
  kProgram,
  kInterpreter,
  kStopped
};

constexpr int kStopCheckMs = 20;

// ThreadSanitizer makes a fork of every vfork.
#ifdef BERTH_THREAD_SANITIZER
constexpr bool kHasVfork = false;
#else
constexpr bool kHasVfork = true;
#endif

// The child shares the keeper's memory until it executes, so all that it needs is made beforehand.
struct Plan {
  const SpawnRequest& request;
  std::array<int, 3> streams = request.streams;
  int first_unwanted = 0;  // Of the keeper's descriptors, if it shares them; otherwise 0.
  std::vector<const char*> arguments;
  std::vector<const char*> environment;
  volatile Stage failed_at = Stage::kNone;
  volatile int error = 0;
  int report = -1;  // For a child with memory of its own.
};

[[noreturn]] void GiveUp(Plan& plan, Stage stage, int error) {
  plan.failed_at = stage;
  plan.error = error;
  const std::array<int, 2> failure = {static_cast<int>(stage), error};
  [[maybe_unused]] const ssize_t best_effort = write(plan.report, failure.data(), sizeof failure);
  _exit(127);
}

// It never returns, so AddressSanitizer would leave its marks on the keeper's stack.
[[noreturn]] __attribute__((no_sanitize_address)) void BecomeJob(Plan& plan) {
  const SpawnRequest& request = plan.request;
  for (const int entrance : request.entrances) {
    if (write(entrance, "0", 1) != 1) GiveUp(plan, Stage::kEnclosure, errno);
  }
  if (plan.first_unwanted != 0 && close_range(plan.first_unwanted, ~0U, CLOSE_RANGE_UNSHARE) != 0)
    GiveUp(plan, Stage::kFork, errno);
  if (request.entrances.empty()) prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (request.killed_first) {
    const int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    [[maybe_unused]] const ssize_t best_effort = write(score, "1000", 4);
  }
  setsid();
  if (plan.streams[0] >= 0) {
    dup2(plan.streams[0], STDIN_FILENO);
    ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  }
  dup2(plan.streams[1], STDOUT_FILENO);
  dup2(plan.streams[2], STDERR_FILENO);
  umask(request.umask);
  if (const Account& account = request.account;
      account.is_other && (setgroups(account.groups.size(), account.groups.data()) != 0 ||
                           setgid(account.gid) != 0 || setuid(account.uid) != 0)) {
    GiveUp(plan, Stage::kAccount, errno);
  }
  if (chdir(request.line.directory.c_str()) != 0 && !request.line.directory_is_default) {
    GiveUp(plan, Stage::kDirectory, errno);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  int error = ENOENT;
  for (const std::string& candidate : request.line.candidates) {
    execve(candidate.c_str(), const_cast<char* const*>(plan.arguments.data()),
           const_cast<char* const*>(plan.environment.data()));
    const int cause = errno;
    if (cause == ENOENT && access(candidate.c_str(), F_OK) == 0)
      GiveUp(plan, Stage::kInterpreter, cause);
    // A folder of the PATH that the account cannot enter does not make the program forbidden.
    const bool missing =
        cause == ENOENT || cause == ENOTDIR ||
        (request.line.candidates.size() > 1 && access(candidate.c_str(), F_OK) != 0);
    if (!missing) error = cause;
    if (!missing && cause != EACCES) break;
  }
  GiveUp(plan, Stage::kProgram, error);
}

// Its owner can stop it once it has their account, and after vfork that would stop the keeper too.
pid_t ForkJob(Plan& plan) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
  const Fd heard(ends[0]);
  plan.report = ends[1];
  const pid_t pid = fork();
  if (pid == 0) BecomeJob(plan);
  close(ends[1]);
  for (pollfd watched{heard.get(), POLLIN}; pid > 0 && poll(&watched, 1, kStopCheckMs) <= 0;) {
    siginfo_t change{};
    if (waitid(P_PID, pid, &change, WSTOPPED | WNOHANG) != 0 || change.si_pid != pid) continue;
    // What was stopped after it executed has closed the pipe.
    if (poll(&watched, 1, 0) > 0) break;
    kill(pid, SIGKILL);
    plan.failed_at = Stage::kStopped;
  }
  if (std::array<int, 2> failure{};
      pid > 0 && read(heard.get(), failure.data(), sizeof failure) > 0) {
    plan.failed_at = static_cast<Stage>(failure[0]);
    plan.error = failure[1];
  }
  return pid;
}

// fork would take 0.3 ms more, a third of all that a short job costs.
pid_t VforkJob(Plan& plan) {
  alignas(16) std::array<char, 64 * kKiB> stack;
  const int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (plan.first_unwanted != 0 ? CLONE_FILES : 0);
  return clone([](void* given) -> int { BecomeJob(*static_cast<Plan*>(given)); },
               stack.data() + stack.size(), flags, &plan);
}

pid_t VforkWithTray(Plan& plan, const std::array<Fd, 3>& tray, const Fd& nothing) {
  for (size_t at = 0; at < tray.size(); ++at) {
    if (plan.streams[at] < 0) continue;
    plan.streams[at] = dup3(plan.streams[at], tray[at].get(), O_CLOEXEC);
    BERTH_CHECK(plan.streams[at] >= 0);
  }
  const pid_t pid = VforkJob(plan);
  for (const int stream : plan.streams) {
    if (stream >= 0) dup3(nothing.get(), stream, O_CLOEXEC);
  }
  return pid;
}

SpawnFailure Explain(const SpawnRequest& request, Stage stage, int error) {
  const std::string cause = ErrnoText(error);
  const std::string& program = request.line.program;
  switch (stage) {
    case Stage::kEnclosure: return {fmt::format("cannot enter the cgroup ({})", cause)};
    case Stage::kAccount:
      return {fmt::format("cannot become {} ({})", request.account.name, cause)};
    case Stage::kDirectory:
      if (error == ENOENT) return {request.line.directory + " does not exist"};
      return {fmt::format("cannot enter {} ({})", request.line.directory, cause)};
    case Stage::kProgram:
      if (error != ENOENT) return {fmt::format("cannot run {} ({})", Quoted(program), cause), 126};
      if (program.find('/') != std::string::npos) {
        return {fmt::format("{} does not exist", program), 127};
      }
      return {fmt::format("the command {} is not found", Quoted(program)), 127};
    case Stage::kInterpreter:
      return {fmt::format("the interpreter of {} does not exist", program), 127};
    case Stage::kStopped: return {"it was stopped before it could start"};
    default: return {fmt::format("cannot start a process ({})", cause)};
  }
}

}  // namespace

Spawner::Spawner() : nothing_(open("/dev/null", O_RDONLY | O_CLOEXEC)) {
  int highest = 0;
  for (Tray& tray : trays_) {
    for (Fd& stream : tray.streams) {
      stream = Fd(fcntl(nothing_.get(), F_DUPFD_CLOEXEC, 0));
      if (!stream) return;
      highest = std::max(highest, stream.get());
    }
  }
  // Linux has it from 5.9.
  if (close_range(~0U, ~0U, CLOSE_RANGE_UNSHARE) == 0) above_trays_ = highest + 1;
}

std::variant<pid_t, SpawnFailure> Spawner::Spawn(const SpawnRequest& request) {
  Plan plan{request};
  for (const std::string& word : request.line.arguments) plan.arguments.push_back(word.c_str());
  for (const auto variable : UnpackWords(request.line.environment)) {
    plan.environment.push_back(variable.data());
  }
  plan.arguments.push_back(nullptr);
  plan.environment.push_back(nullptr);

  const auto vfork_job = [&] {
    for (Tray& tray : trays_) {
      const std::unique_lock lock(tray.in_use, std::try_to_lock);
      if (!lock || above_trays_ == 0) continue;
      plan.first_unwanted = above_trays_;
      return VforkWithTray(plan, tray.streams, nothing_);
    }
    return VforkJob(plan);
  };
  const pid_t pid = request.account.is_other || !kHasVfork ? ForkJob(plan) : vfork_job();
  if (pid < 0) return Explain(request, Stage::kFork, errno);
  if (plan.failed_at == Stage::kNone) return pid;
  waitpid(pid, nullptr, 0);
  return Explain(request, plan.failed_at, plan.error);
}

}  // namespace berth
