#include "agent/host/run.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <set>

#include "agent/host/output_copies.h"
#include "agent/host/sandboxes.h"
#include "agent/host/spawn.h"
#include "base/quantity.h"
#include "base/signals.h"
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

bool IsPortFree(uint16_t port) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int yes = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0 ||
         errno != EADDRINUSE;
}

// From the node's count of its GPUs to the machine's.
void MapGpus(const agent::KeeperSettings& settings, agent::Launch& launch) {
  const auto map = [&](google::protobuf::RepeatedField<uint32_t>& gpus) {
    for (uint32_t& gpu : gpus) {
      if (std::cmp_less(gpu, settings.gpu_indexes_size()))
        gpu = settings.gpu_indexes(static_cast<int>(gpu));
    }
  };
  map(*launch.mutable_gpus());
  for (v1::Reserved& part : *launch.mutable_spec()->mutable_reserved()) map(*part.mutable_gpus());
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
  SetTimeLimit(std::chrono::milliseconds(launch_.spec().time_limit_ms()));
}

bool Run::CanStartBesideOthers(Host& host, const agent::Launch& launch) {
  // A script that is open for writing, here or in another child, could not be executed.
  const auto has_script = [](const v1::Process& process) { return !process.script().empty(); };
  const Result<Account> account = host.accounts.For(launch.owner());
  return account.ok() && !account->is_other && host.has_cgroups && !NamesImage(launch.spec()) &&
         std::ranges::none_of(launch.spec().init(), has_script) &&
         std::ranges::none_of(launch.spec().main(), has_script);
}

void Run::Start() {
  if (!stopping_ && containers_ == nullptr) StartNext();
}

Run::~Run() {
  for (const Path& script : scripts_) unlink(script.c_str());
  if (launch_.spec().sandbox()) RetireSandbox(host_.folder, FromMessage(launch_.id()));
}

Status Run::Prepare() {
  ASSIGN_OR_RETURN(account_, host_.accounts.For(launch_.owner()));
  if (const v1::Rendezvous& place = launch_.rendezvous();
      launch_.has_rendezvous() && place.rank() == 0 && !IsPortFree(place.port())) {
    end_.set_node_fault(true);
    return Error(Code::kUnavailable, "its gang's port {} is in use", place.port());
  }
  MapGpus(host_.settings, launch_);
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
  RETURN_IF_ERROR(OpenStreams());
  return host_.settings.has_containers() && NamesImage(spec) ? OpenContainers() : Ok();
}

Status Run::OpenStreams() {
  const v1::JobSpec& spec = launch_.spec();
  ASSIGN_OR_RETURN(auto copies, OpenOutputCopies(launch_, account_));
  RETURN_IF_ERROR(
      output_.Open(account_, spec.has_terminal() ? &spec.terminal() : nullptr, std::move(copies)));
  if (spec.has_terminal()) {
    stdin_ = Duplicate(output_.inlet(Stream::kStdout));
    OpenConversations(Duplicate(output_.outlet(Stream::kStdout)));
  } else if (spec.takes_input()) {
    ASSIGN_OR_RETURN(Ends ends, OpenPipe(account_, Flow::kToJob));
    stdin_ = std::move(ends.theirs);
    OpenConversations(std::move(ends.ours));
  }
  return Ok();
}

void Run::OpenConversations(Fd input) {
  conversations_ = std::make_unique<Conversations>(
      Conversations::Parts{account_, host_.epoll.get(), std::bind_front(&Run::StartVisitor, this),
                           std::bind_front(&Run::Signal, this)},
      std::move(input));
}

void Run::Hear(const agent::Talk& talk) {
  if (conversations_ == nullptr) OpenConversations(Fd());
  conversations_->Hear(talk);
}

void Run::Answer(SteadyTime now, bool is_over, agent::FromKeeper& outbox) {
  if (conversations_ != nullptr) conversations_->Advance(now, is_over, outbox);
}

Result<pid_t> Run::StartVisitor(const v1::TalkRequest::Start& start, std::array<int, 3> streams) {
  if (stopping_) return Invalid("the job is stopping");
  if (containers_ != nullptr) return Invalid("a job in a container cannot be entered");
  v1::Process process;
  const v1::Process& main = launch_.spec().main(0);
  process.set_directory(main.directory());
  *process.mutable_env() = main.env();
  process.mutable_env()->MergeFrom(start.env());
  *process.mutable_command() = start.command();
  if (process.command().empty()) process.add_command(account_.shell);
  const auto started = SpawnInside(process, "", streams);
  if (const auto* failure = std::get_if<SpawnFailure>(&started))
    return Invalid("{} on {}", failure->message, host_.settings.node_name());
  enclosure_->OnStarted(std::get<pid_t>(started));
  visitors_.insert(std::get<pid_t>(started));
  return std::get<pid_t>(started);
}

void Run::Signal(int signal) const {
  for (const auto& [pid, process] : children_) kill(pid, signal);
}

void Run::SetTimeLimit(Duration limit) {
  if (limit == time_limit_) return;
  time_limit_ = limit;
  // A limit that is no longer than the lead leaves the job half of it.
  const bool warns = limit > Duration() && launch_.spec().has_warning();
  warn_at_ = warns ? std::optional(began_at_ + (limit > lead() ? limit - lead() : limit / 2))
                   : std::nullopt;
}

std::optional<SteadyTime> Run::deadline() const {
  std::optional<SteadyTime> next = conversations_ ? conversations_->deadline() : std::nullopt;
  if (stopping_) return Earlier(next, check_at_);
  if (time_limit_ > Duration()) next = Earlier(next, began_at_ + time_limit_);
  return Earlier(next, warn_at_);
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
  const Time now = WallNow();
  const Stream errors = launch_.spec().has_terminal() ? Stream::kStdout : Stream::kStderr;
  const auto started = SpawnInside(
      process, *script, {stdin_.get(), output_.inlet(Stream::kStdout), output_.inlet(errors)});
  if (const auto* failure = std::get_if<SpawnFailure>(&started)) {
    end_.set_process(process.name());
    FailToStart(failure->message, failure->exit_code);
    return false;
  }
  if (start_time_us_ == 0) start_time_us_ = Micros(now);
  NoteStart(std::get<pid_t>(started), process);
  return true;
}

std::variant<pid_t, SpawnFailure> Run::SpawnInside(const v1::Process& process,
                                                   const std::string& script,
                                                   std::array<int, 3> streams) {
  const v1::JobSpec& spec = launch_.spec();
  return host_.spawner.Spawn(
      {.line = MakeCommandLine(launch_, process, account_, host_.settings.node_labels(), script),
       .account = account_,
       .entrances = enclosure_->Entrances(),
       .streams = streams,
       .umask = spec.has_umask() ? spec.umask() : 022,
       .killed_first = spec.resources().memory_bytes() == 0});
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

void Run::Stop(std::optional<Duration> other_grace, bool warns) {
  Duration delay{};
  if (warns && launch_.spec().has_warning()) {
    if (!stopping_) Signal(launch_.spec().warning().signal());
    delay = lead();
    if (time_limit_ > Duration()) delay = std::min(delay, began_at_ + time_limit_ - SteadyNow());
  }
  BeginStop(v1::CAUSE_STOPPED, "stopped", other_grace.value_or(grace()), delay);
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
  if (!child && visitors_.erase(pid) == 0) return false;
  enclosure_->OnReaped(pid);
  children_cpu_us_ += MicrosOf(usage.ru_utime) + MicrosOf(usage.ru_stime);

  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const int code = signal != 0 ? 128 + signal : WEXITSTATUS(status);
  if (!child) {
    conversations_->OnExit(pid, code);
    check_at_ = {};
    return true;
  }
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
    // It may have left after a warning, and what it leaves behind need not wait for the lead.
    if (children_.empty()) BeginStop(end_.cause(), "", grace(), kLinger);
  } else if (end_.exit_code() == 0 && steps_started_ <= launch_.spec().init_size()) {
    StartNext();
  } else if (children_.empty() && !AwaitsContainers()) {
    BeginStop(v1::CAUSE_EXITED, "", grace(), kLinger);
  }
  return true;
}

std::optional<v1::RunEnd> Run::Advance(SteadyTime now) {
  HearFromContainers();
  if (!stopping_ && warn_at_ && now >= *warn_at_) {
    warn_at_.reset();
    Signal(launch_.spec().warning().signal());
  }
  if (!stopping_ && time_limit_ > Duration() && now >= began_at_ + time_limit_)
    BeginStop(v1::CAUSE_TIMED_OUT, "timed out after " + FormatDuration(time_limit_), grace());
  if (!stopping_ || now < check_at_) return std::nullopt;

  std::set<pid_t> left;
  if (enclosure_ != nullptr)
    std::ranges::copy(enclosure_->Processes(), std::inserter(left, left.end()));
  for (const auto& [pid, process] : children_) left.insert(pid);
  left.insert(visitors_.begin(), visitors_.end());
  if (left.empty() && (containers_ == nullptr || containers_->Close())) return Finish();

  if (now >= kill_at_) {
    for (const pid_t pid : left) kill(pid, SIGKILL);
  } else if (now >= terminate_at_ && !std::exchange(terminated_, true)) {
    if (conversations_ != nullptr) conversations_->HangUp();
    for (const pid_t pid : left) {
      kill(pid, SIGTERM);
      if (launch_.spec().has_terminal()) kill(pid, SIGHUP);  // A shell on a terminal ignores that.
      kill(pid, SIGCONT);                                    // A stopped process would not see it.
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
