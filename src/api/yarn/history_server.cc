#include "api/yarn/history_server.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/logging.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "net/tcp/tcp_client.h"

namespace berth::yarn {
namespace {

constexpr Duration kHistoryCheckInterval = std::chrono::milliseconds(500);
constexpr Duration kMaxBackoff = std::chrono::minutes(1);
constexpr Duration kTimeToExit = std::chrono::seconds(5);
constexpr int kLockDescriptor = 3;

}  // namespace

HistoryServer::HistoryServer(const Settings& settings, v1::HadoopSite site, Path folder)
    : settings_(settings), site_(std::move(site)), folder_(std::move(folder)) {
  watcher_.emplace("berth-history", [this] { return Watch(); });
}

HistoryServer::~HistoryServer() {
  watcher_.reset();
  const auto pid = ParseInteger<pid_t>(Trim(ReadFile(pid_file()).value_or("")));
  if (pid <= 0 || !IsLocked(pid_file())) return;
  kill(*pid, SIGTERM);
  // Wait for the exit. Otherwise the next berth server could adopt a process that is about to exit.
  const SteadyTime deadline = SteadyNow() + kTimeToExit;
  while (IsLocked(pid_file()) && SteadyNow() < deadline)
    std::this_thread::sleep_for(kHistoryCheckInterval / 25);
  if (IsLocked(pid_file())) kill(*pid, SIGKILL);
}

std::string HistoryServer::warning() const {
  const std::lock_guard lock(mutex_);
  return warning_;
}

void HistoryServer::Warn(std::string warning) {
  const std::lock_guard lock(mutex_);
  if (!warning.empty() && warning != warning_) LogWarning("{}", warning);
  warning_ = std::move(warning);
}

Duration HistoryServer::Watch() {
  if (int status = 0; child_ != 0 && waitpid(child_, &status, WNOHANG) == child_) {
    child_ = 0;
    Warn(fmt::format("the JobHistory server exited with code {}; see {}",
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                     log_file().string()));
    backoff_ = SteadyNow() - started_ > kMaxBackoff
                   ? kHistoryCheckInterval
                   : std::clamp(2 * backoff_, 2 * kHistoryCheckInterval, kMaxBackoff);
    return backoff_;
  }
  if (child_ == 0 && !IsLocked(pid_file())) {
    const Status started = Start();
    if (!started.ok())
      Warn(fmt::format("cannot start the JobHistory server: {}", MessageOf(started)));
    return started.ok() ? kHistoryCheckInterval : kMaxBackoff;
  }
  if (!warning().empty() &&
      TcpClient::Connect(settings_.history.ForLocalClient(), kHistoryCheckInterval).ok())
    Warn("");
  return kHistoryCheckInterval;
}

Status HistoryServer::Start() {
  ASSIGN_OR_RETURN(const auto hadoop, hadoop::Installation::At(settings_.hadoop_home));
  RETURN_IF_ERROR(CheckCanListen(settings_.history));
  ASSIGN_OR_RETURN(const Fd lock, LockFile(pid_file()));
  rename(log_file().c_str(), (log_file().string() + ".1").c_str());
  ASSIGN_OR_RETURN(const Fd log, OpenFile(log_file(), O_WRONLY | O_CREAT | O_APPEND));
  hadoop::Properties properties = hadoop::AddressesOf(site_);
  properties["mapreduce.jobhistory.address"] = settings_.history.ToString();
  properties["mapreduce.jobhistory.webapp.address"] = settings_.history_web.ToString();
  properties["mapreduce.jobhistory.admin.address"] = "127.0.0.1:0";
  Program program = hadoop.Run("mapreduce.v2.hs.JobHistoryServer", properties, {});
  program.descriptors = {
      {STDOUT_FILENO, log.get()}, {STDERR_FILENO, log.get()}, {kLockDescriptor, lock.get()}};
  ASSIGN_OR_RETURN(child_, StartProgram(program));
  started_ = SteadyNow();
  if (ftruncate(lock.get(), 0) != 0 || !WriteAll(lock.get(), fmt::format("{}\n", child_)))
    return SystemError("cannot write " + pid_file().string());
  return Ok();
}

}  // namespace berth::yarn
