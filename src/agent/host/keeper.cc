#include "agent/host/keeper.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "agent/host/cgroup_tree.h"
#include "agent/host/frames.h"
#include "agent/host/journal.h"
#include "agent/host/run.h"
#include "agent/host/sandboxes.h"
#include "base/digest.h"
#include "base/logging.h"
#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

// A short job's start is reported with its end, which saves the server a commit.
constexpr Duration kStartReportDelay = std::chrono::milliseconds(20);
constexpr Duration kWaitForFirstAgent = std::chrono::seconds(10);
constexpr Duration kMeasureInterval = std::chrono::seconds(2);
constexpr Duration kJournalRetry = std::chrono::seconds(1);
constexpr size_t kStartsPerHelper = 4;

// vfork blocks its thread until the child has had a CPU, which would leave the others idle. So
// helpers start the runs while this thread is still making them. The threads are gone when this
// returns, so that the keeper can still fork.
void StartSideBySide(size_t count, const std::function<Run&(size_t)>& make) {
  static const size_t kMostHelpers =
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, Spawner::kMostThreads) - 1;
  std::vector<Run*> runs(count);
  std::atomic<size_t> made = 0;
  std::atomic<size_t> next = 0;
  const auto start = [&] {
    for (size_t at = next++; at < count; at = next++) {
      for (size_t seen = made; seen <= at; seen = made) made.wait(seen);
      runs[at]->Start();
    }
  };
  std::vector<std::jthread> helpers;
  for (size_t at = 0; at < count; ++at) {
    runs[at] = &make(at);
    ++made;
    made.notify_all();
    if (helpers.size() < std::min(count / kStartsPerHelper, kMostHelpers))
      helpers.emplace_back(start);
  }
  start();
}

class Keeper {
 public:
  Keeper(const Path& folder, Fd listener, const sigset_t& signals)
      : host_{.folder = folder, .epoll = Fd(epoll_create1(EPOLL_CLOEXEC))},
        journal_(folder / "journal",
                 ReadFile("/proc/sys/kernel/random/boot_id").value_or("unknown")),
        listener_(std::move(listener)),
        signals_(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) {
    BERTH_CHECK(host_.epoll && signals_);
    Watch(EPOLL_CTL_ADD, listener_.get(), EPOLLIN, &listener_);
    Watch(EPOLL_CTL_ADD, signals_.get(), EPOLLIN, &signals_);
    TakeOver();
  }

  void Loop() {
    std::array<epoll_event, 64> events;
    // It stays while it alone knows how a run ended.
    while (!terminated_ && (agent_ || !live_.empty() || SteadyNow() < stay_until_ ||
                            (!journal_is_stored_ && !journal_.runs().empty()))) {
      const int count = epoll_wait(host_.epoll.get(), events.data(), events.size(), TimeoutMs());
      // Runs are destroyed only in Advance, so the pointers of these events are good.
      for (int i = 0; i < count; ++i) Handle(events[i].data.ptr);
      Advance();
    }
    // The successor reports these as lost.
    for (auto& [id, live] : live_) {
      live.run->Stop(Duration(0));
      live.run->Advance(SteadyNow());
    }
  }

 private:
  struct Live {
    std::unique_ptr<Run> run;
    std::optional<SteadyTime> report_start_at;
    bool start_is_reported = false;
    std::optional<int64_t> awaited_beyond;  // See AwaitOutput.
  };

  // Ends what a predecessor left: its jobs' exit codes died with it.
  void TakeOver() {
    std::vector<agent::JournalEntry> unended;
    std::vector<agent::Report> lost;
    for (const auto& [id, entry] : journal_.runs()) {
      if (entry.report().has_end()) continue;
      unended.push_back(entry);
      RetireSandbox(host_.folder, id);
      v1::RunEnd& end = *lost.emplace_back(entry.report()).mutable_end();
      end.set_cause(v1::CAUSE_LOST);
      end.set_message("lost: its machine restarted, or its keeper process was killed");
    }
    for (const std::string& cgroup : journal_.cgroups()) DestroyCgroup(cgroup);
    if (journal_.cgroups().empty()) KillOrphans(unended);
    for (const agent::Report& report : lost) journal_.Update(report);
    std::error_code ignored;
    std::filesystem::remove_all(host_.folder / "scripts", ignored);

    // The agent's id tells apart equal paths in different containers.
    const std::string identity = ReadFile(host_.folder / "identity").value_or("");
    const std::string digest =
        Digest(host_.folder.string() + std::string(SplitOnce(identity, ' ').before));
    auto cgroups = OpenCgroups("berth-" + Hex(digest).substr(0, 16));
    limits_not_enforced_ = Shorten(MessageOf(cgroups.status()), limits::kTextBytes / 2);
    host_.has_cgroups = cgroups.ok();
    host_.enclosures = cgroups.ok() ? *std::move(cgroups) : OpenFamilies();
    journal_.SetCgroups(host_.enclosures->Roots());
    StoreJournal();
  }

  void Watch(int operation, int fd, uint32_t events, void* tag) const {
    epoll_event event{.events = events, .data = {.ptr = tag}};
    BERTH_CHECK(epoll_ctl(host_.epoll.get(), operation, fd, &event) == 0);
  }

  int TimeoutMs() const {
    const SteadyTime now = SteadyNow();
    SteadyTime due = now + (journal_is_stored_ ? std::chrono::hours(1) : kJournalRetry);
    if (!live_.empty()) due = std::min(due, measure_at_);
    if (stay_until_ > now) due = std::min(due, stay_until_);
    for (const auto& [id, live] : live_) {
      due = std::min({due, live.run->deadline().value_or(due), live.report_start_at.value_or(due)});
    }
    return due <= now ? 0 : static_cast<int>(Millis(due - now) + 1);
  }

  void Handle(void* tag) {
    if (tag == &listener_) return Accept();
    if (tag == &signals_) return Reap();
    if (tag == &agent_) return Converse();
    if (tag == nullptr) return;  // A run has news, which Advance finds.
    static_cast<OutputCapture*>(tag)->Pump();
  }

  // Only one agent can hold the folder, so the newcomer replaces one that has gone.
  void Accept() {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return;
    DropAgent();
    Watch(EPOLL_CTL_ADD, socket.get(), EPOLLIN, &agent_);
    agent_.emplace(std::move(socket));
    stay_until_ = {};
  }

  void DropAgent() {
    if (agent_) Watch(EPOLL_CTL_DEL, agent_->fd(), 0, nullptr);
    agent_.reset();
    introduced_ = false;
    awaits_room_ = false;
  }

  void Converse() {
    if (!agent_) return;
    agent_->Flush();
    const bool connected = agent_->Receive([&](std::string_view bytes) {
      agent::ToKeeper message;
      if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
      if (message.has_settings()) Introduce(message.settings());
      if (message.has_orders()) Execute(*message.mutable_orders());
      if (message.has_await_output()) Await(message.await_output());
      if (message.has_talk()) Hear(message.talk());
    });
    if (!connected) DropAgent();
  }

  void Introduce(const agent::KeeperSettings& settings) {
    host_.settings = settings;
    outbox_.Clear();
    agent::KeeperInventory& inventory = *outbox_.mutable_inventory();
    inventory.set_protocol_version(kKeeperProtocolVersion);
    inventory.set_journal_id(journal_.id());
    inventory.set_limits_not_enforced(limits_not_enforced_);
    for (const auto& [id, entry] : journal_.runs()) {
      *inventory.add_runs() = entry.report().id();
      *outbox_.add_reports() = entry.report();
    }
    introduced_ = true;
  }

  void Execute(agent::Orders& orders) {
    std::vector<agent::Launch> fresh;
    ForEachLaunch(orders, [&](const agent::Launch& launch) {
      if (journal_.runs().contains(FromMessage(launch.id()))) return;
      journal_.Add(FromMessage(launch.id()), launch.ulid());
      fresh.push_back(launch);
    });
    for (const agent::RunId& id : orders.acknowledged()) {
      if (!live_.contains(FromMessage(id))) journal_.Forget(FromMessage(id));
    }
    StoreJournal();  // First, or a successor would start these a second time.
    Start(fresh);
    for (const agent::Stop& stop : orders.stops()) {
      const auto live = live_.find(FromMessage(stop.id()));
      std::optional<Duration> grace;
      if (stop.stale() || stop.has_grace_ms()) grace = std::chrono::milliseconds(stop.grace_ms());
      if (live != live_.end()) live->second.run->Stop(grace, stop.warns());
    }
    for (const agent::Extension& extension : orders.extensions()) {
      if (const auto live = live_.find(FromMessage(extension.id())); live != live_.end())
        live->second.run->SetTimeLimit(std::chrono::milliseconds(extension.time_limit_ms()));
    }
  }

  void Start(std::span<agent::Launch> launches) {
    const auto make = [&](agent::Launch& launch) {
      Live& live = live_[FromMessage(launch.id())];
      return (live.run = std::make_unique<Run>(host_, std::move(launch))).get();
    };
    std::vector<agent::Launch*> together;
    for (agent::Launch& launch : launches) {
      if (Run::CanStartBesideOthers(host_, launch)) {
        together.push_back(&launch);
      } else {
        make(launch)->Start();
      }
    }
    StartSideBySide(together.size(), [&](size_t at) -> Run& { return *make(*together[at]); });
  }

  void Hear(const agent::Talk& talk) {
    if (const auto live = live_.find(FromMessage(talk.id())); live != live_.end())
      return live->second.run->Hear(talk);
    agent::OutputChunk& answer = *outbox_.add_answers();
    answer.set_request_id(talk.request_id());
    answer.mutable_talk()->set_run(talk.id().run());
    answer.mutable_talk()->set_is_over(true);
  }

  void Await(const agent::AwaitOutput& request) {
    const auto live = live_.find(FromMessage(request.id()));
    if (live == live_.end()) {
      *outbox_.add_output_ready() = request.id();
    } else {
      auto& beyond = live->second.awaited_beyond;
      beyond = std::min(beyond.value_or(INT64_MAX), request.bytes_seen());
    }
  }

  void Reap() {
    std::array<signalfd_siginfo, 8> signals{};
    const ssize_t bytes = read(signals_.get(), signals.data(), sizeof signals);
    for (ssize_t i = 0; i < bytes / static_cast<ssize_t>(sizeof signals[0]); ++i) {
      terminated_ = terminated_ || signals[i].ssi_signo == SIGTERM;
    }
    // At a shutdown the jobs get the signal too, and that is a loss of the node, not their failure.
    if (terminated_) return;
    int status = 0;
    rusage usage{};
    for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
      for (auto& [id, live] : live_) {
        if (live.run->OnExit(pid, status, usage)) break;
      }
    }
  }

  void Advance() {
    const SteadyTime now = SteadyNow();
    for (auto at = live_.begin(); at != live_.end();) {
      auto& [id, live] = *at;
      for (const pid_t pid : live.run->TakeStarted()) {
        if (!host_.has_cgroups) journal_.AddProcess(id, IdentifyProcess(pid));
      }
      std::optional<v1::RunEnd> end = live.run->Advance(now);
      const bool over = end.has_value();
      live.run->Answer(now, over, outbox_);
      if (!live.start_is_reported && !live.report_start_at && live.run->start_time_us() != 0)
        live.report_start_at = now + kStartReportDelay;
      if (over || (live.report_start_at && now >= *live.report_start_at)) {
        live.report_start_at.reset();
        live.start_is_reported = true;
        agent::Report& report = *outbox_.add_reports();
        *report.mutable_id() = ToMessage(id);
        report.set_start_time_us(live.run->start_time_us());
        if (end) *report.mutable_end() = *std::move(end);
        journal_.Update(report);
      }
      if (live.awaited_beyond && (over || live.run->readable_bytes() > *live.awaited_beyond)) {
        live.awaited_beyond.reset();
        *outbox_.add_output_ready() = ToMessage(id);
      }
      if (over) ended_.push_back(std::move(live.run));
      at = over ? live_.erase(at) : std::next(at);
    }
    if (now >= measure_at_) Measure(now);
    Send();
    // After the report, which need not wait for either.
    StoreJournal();
    ended_.clear();
  }

  // An agent that does not read is sent no more of these.
  void Measure(SteadyTime now) {
    measure_at_ = now + kMeasureInterval;
    for (auto& [id, live] : live_) {
      if (live.start_is_reported && !awaits_room_)
        live.run->Measure(*outbox_.mutable_measurements());
    }
  }

  void Send() {
    const bool news = outbox_.has_inventory() || outbox_.has_measurements() ||
                      !outbox_.reports().empty() || !outbox_.output_ready().empty() ||
                      !outbox_.answers().empty();
    if (introduced_ && news) agent_->Send(outbox_);
    outbox_.Clear();
    if (agent_ && std::exchange(awaits_room_, agent_->has_unsent()) != awaits_room_) {
      Watch(EPOLL_CTL_MOD, agent_->fd(), awaits_room_ ? EPOLLIN | EPOLLOUT : EPOLLIN, &agent_);
    }
  }

  void StoreJournal() {
    if (std::exchange(journal_is_stored_, journal_.Flush()) && !journal_is_stored_) {
      LogWarning("cannot write the journal; jobs go on");
    }
  }

  Host host_;
  Journal journal_;
  bool journal_is_stored_ = true;
  std::string limits_not_enforced_;
  std::map<RunId, Live> live_;
  std::vector<std::unique_ptr<Run>> ended_;

  Fd listener_;
  Fd signals_;
  std::optional<FramedSocket> agent_;
  bool introduced_ = false;
  bool awaits_room_ = false;
  agent::FromKeeper outbox_;
  SteadyTime stay_until_ = SteadyNow() + kWaitForFirstAgent;
  SteadyTime measure_at_;
  bool terminated_ = false;
};

}  // namespace

Status RunKeeper(const Path& folder) {
  closefrom(STDERR_FILENO + 1);
  ASSIGN_OR_RETURN(const Fd lock, LockFile(folder / "keeper.lock"));
  ASSIGN_OR_RETURN(Fd listener, ListenAsKeeper(folder));
  const pid_t pid = fork();
  if (pid != 0) return pid > 0 ? Ok() : SystemError("cannot start a process");

  NameThisThread("berth-keeper");
  WakePromptly();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  RaiseFileLimit();
  if (chdir("/") != 0) return SystemError("cannot enter /");
  // Blocked, not ignored: jobs would inherit that.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGHUP, SIGINT, SIGPIPE, SIGXFSZ}) {
    sigaddset(&signals, signal);
  }
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  Keeper(folder, std::move(listener), signals).Loop();
  return Ok();
}

}  // namespace berth
