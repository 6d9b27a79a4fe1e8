#include "agent/host/run.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <set>

#include "agent/host/sandboxes.h"
#include "agent/host/spawn.h"
#include "base/quantity.h"
#include "base/system.h"
#include "base/text.h"
#include "model/agent_protocol.h"
#include "model/requirements.h"

namespace berth {
namespace {

// What a job leaves behind may still be flushing, as `tee` or `gzip` at the end of a pipe is.
constexpr Duration kLinger = std::chrono::seconds(2);
constexpr Duration kLongestCheckPause = std::chrono::milliseconds(200);

int64_t MicrosOf(const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; }

// False once it has been reaped.
bool IsChild(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

}  // namespace

Run::Run(Host& host, agent::Launch launch)
    : host_(host),
      launch_(std::move(launch)),
      output_(host.folder, FromMessage(launch_.id()), host.settings.output_bytes_per_run(),
              host.epoll.get()) {
  if (const Status prepared = Prepare(); !prepared.ok()) {
    FailToStart(std::string(MessageOf(prepared)));
    return;
  }
  if (const int64_t limit_ms = launch_.spec().time_limit_ms(); limit_ms > 0) {
    time_out_at_ = SteadyNow() + std::chrono::milliseconds(limit_ms);
  }
  if (containers_ == nullptr) StartNext();
}

Run::~Run() {
  for (const Path& script : scripts_) unlink(script.c_str());
  if (launch_.spec().sandbox()) RetireSandbox(host_.folder, FromMessage(launch_.id()));
}

Status Run::Prepare() {
  ASSIGN_OR_RETURN(account_, host_.accounts.For(launch_.owner()));
  v1::JobSpec& spec = *launch_.mutable_spec();
  // Here only the limit matters.
  if (spec.has_memory_limit_bytes())
    spec.mutable_resources()->set_memory_bytes(spec.memory_limit_bytes());
  if (spec.sandbox()) {
    ASSIGN_OR_RETURN(const Path sandbox,
                     MakeSandbox(host_.folder, FromMessage(launch_.id()), account_));
    spec.set_directory(sandbox.string());
  }
  ASSIGN_OR_RETURN(enclosure_, host_.enclosures->Make(launch_.ulid(), spec.resources()));
  RETURN_IF_ERROR(output_.Open(account_));
  return host_.settings.has_containers() && NamesImage(spec) ? OpenContainers() : Ok();
}

Status Run::OpenContainers() {
  agent::ContainerPlan plan;
  plan.set_folder(host_.folder);
  *plan.mutable_launch() = launch_;
  *plan.mutable_settings() = host_.settings.containers();
  *plan.mutable_node_labels() = host_.settings.node_labels();
  for (const Path& cgroup : enclosure_->Cgroups()) plan.add_cgroups(cgroup);
  plan.set_uid(account_.uid);
  plan.set_gid(account_.gid);
  ASSIGN_OR_RETURN(containers_, Containers::Open(std::move(plan), output_, host_.epoll.get()));
  return Ok();
}

void Run::HearFromContainers(pid_t just_reaped) {
  if (containers_ == nullptr) return;
  for (const auto& [index, answer] : containers_->TakeAnswers()) {
    check_at_ = {};
    if (const v1::RunEnd& failure = answer.failure(); answer.has_failure()) {
      if (end_.cause() != v1::CAUSE_UNSPECIFIED) {
        BeginStop(end_.cause(), "", grace());
        continue;
      }
      end_.set_process(failure.process());
      end_.set_node_fault(failure.node_fault());
      FailToStart(failure.message(),
                  failure.has_exit_code() ? std::optional(failure.exit_code()) : std::nullopt,
                  failure.cause());
    } else if (index && answer.pid() != just_reaped && !IsChild(answer.pid())) {
      FailToStart("its container was killed before it started");
    } else if (index) {
      NoteStart(answer.pid(), ProcessAt(launch_.spec(), *index));
      if (stopping_) kill(answer.pid(), SIGKILL);
    } else if (!stopping_) {
      StartNext();
    }
  }
}

void Run::StartNext() {
  const v1::JobSpec& spec = launch_.spec();
  if (const int step = steps_started_++; step < spec.init_size()) {
    StartProcess(step);
    return;
  }
  for (int index = spec.init_size(); index < CountProcesses(spec); ++index) {
    if (!StartProcess(index)) return;
  }
}

bool Run::StartProcess(int index) {
  const v1::Process& process = ProcessAt(launch_.spec(), index);
  if (containers_ != nullptr && !process.image().empty()) {
    containers_->Start(index);
    return true;
  }
  const Result<std::string> script = WriteScript(process);
  if (!script.ok() || process.command().empty()) {
    FailToStart(script.ok() ? "the job has no command of its own, and its image is ignored"
                            : std::string(MessageOf(script.status())));
    return false;
  }
  const v1::JobSpec& spec = launch_.spec();
  const Time now = WallNow();
  const auto started = Spawn(
      {.line = MakeCommandLine(launch_, process, account_, host_.settings.node_labels(), *script),
       .account = account_,
       .entrances = enclosure_->Entrances(),
       .stdout_fd = output_.inlet(Stream::kStdout),
       .stderr_fd = output_.inlet(Stream::kStderr),
       .umask = spec.has_umask() ? spec.umask() : 022,
       .killed_first = spec.resources().memory_bytes() == 0});
  if (const auto* failure = std::get_if<SpawnFailure>(&started)) {
    end_.set_process(process.name());
    FailToStart(failure->message, failure->exit_code);
    return false;
  }
  if (start_time_us_ == 0) start_time_us_ = Micros(now);
  NoteStart(std::get<pid_t>(started), process);
  return true;
}

void Run::NoteStart(pid_t pid, const v1::Process& process) {
  children_[pid] = &process;
  enclosure_->OnStarted(pid);
  started_.push_back(pid);
  if (start_time_us_ == 0) start_time_us_ = Micros(WallNow());
}

Result<std::string> Run::WriteScript(const v1::Process& process) {
  if (process.script().empty()) return "";
  const Path folder = host_.folder / "scripts";
  RETURN_IF_ERROR(MakeFolder(folder, 0711));
  const Path& file = scripts_.emplace_back(
      folder / fmt::format("{}-{}-{}", launch_.ulid(), launch_.id().run(), scripts_.size()));
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(file, O_WRONLY | O_CREAT | O_EXCL, 0500));
  if (WriteAll(fd.get(), process.script()) &&
      (!account_.is_other || fchown(fd.get(), account_.uid, account_.gid) == 0)) {
    return file.string();
  }
  return SystemError("cannot store the script");
}

void Run::FailToStart(const std::string& message, std::optional<int> exit_code, v1::Cause cause) {
  if (exit_code) end_.set_exit_code(*exit_code);
  BeginStop(cause, fmt::format("{} on {}", message, host_.settings.node_name()), {});
}

void Run::Stop(std::optional<Duration> other_grace) {
  BeginStop(v1::CAUSE_STOPPED, "stopped", other_grace.value_or(grace()));
}

void Run::BeginStop(v1::Cause cause, std::string message, Duration grace, Duration delay) {
  const SteadyTime now = SteadyNow();
  stopping_ = true;
  check_at_ = {};
  terminate_at_ = std::min(terminate_at_, now + delay);
  kill_at_ = std::min(kill_at_, now + delay + grace);
  if (end_.cause() != v1::CAUSE_UNSPECIFIED) return;
  end_.set_cause(cause);
  end_.set_message(std::move(message));
}

bool Run::OnExit(pid_t pid, int status, const rusage& usage) {
  HearFromContainers(pid);  // It may be a container that has just been made.
  if (containers_ != nullptr && containers_->OnExit(pid)) {
    BeginStop(v1::CAUSE_LOST,
              "lost: the process that holds its containers' network and volumes has died", {});
    return true;
  }
  const auto child = children_.extract(pid);
  if (!child) return false;
  enclosure_->OnReaped(pid);
  children_cpu_us_ += MicrosOf(usage.ru_utime) + MicrosOf(usage.ru_stime);

  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const int code = signal != 0 ? 128 + signal : WEXITSTATUS(status);
  if (end_.exit_code() == 0 && end_.cause() != v1::CAUSE_START_FAILED) {
    end_.set_exit_code(code);
    end_.set_signal(signal);
    if (code != 0) end_.set_process(child.mapped()->name());
  }
  if (code != 0 && end_.cause() == v1::CAUSE_UNSPECIFIED) {
    const bool several = launch_.spec().init_size() + launch_.spec().main_size() > 1;
    const std::string& name = child.mapped()->name();
    end_.set_cause(signal != 0 ? v1::CAUSE_SIGNALLED : v1::CAUSE_EXITED);
    end_.set_message((several && !name.empty() ? name + ": " : "") +
                     (signal != 0 ? "killed by " + SignalName(signal)
                                  : fmt::format("exited with code {}", code)));
  }

  if (stopping_) {
    check_at_ = {};
  } else if (end_.exit_code() == 0 && steps_started_ <= launch_.spec().init_size()) {
    StartNext();
  } else if (children_.empty() && !AwaitsContainers()) {
    BeginStop(v1::CAUSE_EXITED, "", grace(), kLinger);
  }
  return true;
}

std::optional<v1::RunEnd> Run::Advance(SteadyTime now) {
  HearFromContainers();
  if (!stopping_ && time_out_at_ && now >= *time_out_at_) {
    const Duration limit = std::chrono::milliseconds(launch_.spec().time_limit_ms());
    BeginStop(v1::CAUSE_TIMED_OUT, "timed out after " + FormatDuration(limit), grace());
  }
  if (!stopping_ || now < check_at_) return std::nullopt;

  std::set<pid_t> left;
  if (enclosure_ != nullptr)
    std::ranges::copy(enclosure_->Processes(), std::inserter(left, left.end()));
  for (const auto& [pid, process] : children_) left.insert(pid);
  if (left.empty() && (containers_ == nullptr || containers_->Close())) return Finish();

  if (now >= kill_at_) {
    for (const pid_t pid : left) kill(pid, SIGKILL);
  } else if (now >= terminate_at_ && !std::exchange(terminated_, true)) {
    for (const pid_t pid : left) {
      kill(pid, SIGTERM);
      kill(pid, SIGCONT);  // A stopped process would not see it.
    }
  }
  // Nothing tells of the exit of a process that the keeper did not start.
  const SteadyTime next_signal = terminated_ ? kill_at_ : terminate_at_;
  check_at_ = now < kill_at_ && !children_.empty() ? next_signal : now + check_pause_;
  check_pause_ = std::min(2 * check_pause_, kLongestCheckPause);
  return std::nullopt;
}

void Run::Measure(agent::Measurements& measurements) {
  if (enclosure_ == nullptr) return;
  const Enclosure::Sample sample = enclosure_->TakeSample();
  const SteadyTime now = SteadyNow();
  const int64_t elapsed_us = (now - std::exchange(sampled_at_, now)).count();
  const int64_t used_us = sample.cpu_us - std::exchange(sampled_cpu_us_, sample.cpu_us);
  agent::Measurements::OfRun& use = *measurements.add_runs();
  *use.mutable_id() = launch_.id();
  use.set_cpu_millis(1000 * std::max<int64_t>(used_us, 0) / std::max<int64_t>(elapsed_us, 1));
  use.set_memory_bytes(sample.memory_bytes);
}

v1::RunEnd Run::Finish() {
  const Enclosure::Use use = enclosure_ != nullptr ? enclosure_->Measure() : Enclosure::Use();
  end_.set_end_time_us(Micros(WallNow()));
  end_.set_cpu_used_us(use.cpu_us != 0 ? use.cpu_us : children_cpu_us_);
  end_.set_peak_memory_bytes(use.peak_memory_bytes);

  const bool by_itself = end_.cause() == v1::CAUSE_EXITED || end_.cause() == v1::CAUSE_SIGNALLED;
  // Even with exit code 0: a pipeline's last command does not know that its input was cut short.
  if (use.out_of_memory && by_itself) {
    const int64_t limit = launch_.spec().resources().memory_bytes();
    end_.set_cause(v1::CAUSE_OUT_OF_MEMORY);
    end_.set_message(limit > 0 ? "out of memory: killed at its limit of " + FormatBytes(limit)
                               : "out of memory: killed because " + host_.settings.node_name() +
                                     " ran short; reserve what it needs with --memory");
  }
  const bool succeeded = end_.cause() == v1::CAUSE_EXITED && end_.exit_code() == 0;
  output_.Finish(/*with_tail=*/!succeeded && end_.cause() != v1::CAUSE_STOPPED, end_);
  return std::move(end_);
}

}  // namespace berth
