#pragma once

#include <sys/resource.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/host/containers.h"
#include "agent/host/conversations.h"
#include "agent/host/enclosure.h"
#include "agent/host/output_capture.h"
#include "agent/host/spawn.h"
#include "base/system.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// What the runs of one keeper share.
struct Host {
  Path folder;
  agent::KeeperSettings settings;
  std::unique_ptr<Enclosures> enclosures;
  bool has_cgroups = false;
  Accounts accounts;
  Fd epoll;
  Spawner spawner;
};

// The processes of one run, from the first init process until no descendant is left.
class Run {
 public:
  // Makes it ready. If that or the start fails, Advance says so like any other end.
  Run(Host& host, agent::Launch launch);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // Once, before all else.
  void Start();
  // Whether its Start may be called on another thread, while only other such runs are made and
  // started.
  static bool CanStartBesideOthers(Host& host, const agent::Launch& launch);

  // 0 if no process could be started.
  int64_t start_time_us() const { return start_time_us_; }
  int64_t readable_bytes() const { return output_.readable(); }

  // The processes that it has started since the last call.
  std::vector<pid_t> TakeStarted() { return std::exchange(started_, {}); }

  // Has Advance send SIGTERM to every process, and SIGKILL after the grace period.
  // If it `warns`, the spec's warning comes first.
  void Stop(std::optional<Duration> other_grace, bool warns = false);
  // From its start; zero for none.
  void SetTimeLimit(Duration limit);
  void Hear(const agent::Talk& talk);
  // Adds the answers to what it has heard, as they become due. Call it after each Advance.
  void Answer(SteadyTime now, bool is_over, agent::FromKeeper& outbox);
  // False if the process is not one that this run started.
  bool OnExit(pid_t pid, int status, const rusage& usage);

  // Adds what it holds now, and the CPU that it has used since the last call.
  void Measure(agent::Measurements& measurements);
  // Does what is due. Returns the end once no process is left; call only Answer after that.
  std::optional<v1::RunEnd> Advance(SteadyTime now);
  // When Advance has something to do even if no process exits.
  std::optional<SteadyTime> deadline() const;

 private:
  Status Prepare();
  void StartNext();
  bool StartProcess(int index);
  std::variant<pid_t, SpawnFailure> SpawnInside(const v1::Process& process,
                                                const std::string& script,
                                                std::array<int, 3> streams);
  Status OpenStreams();
  void OpenConversations(Fd input);
  Result<pid_t> StartVisitor(const v1::TalkRequest::Start& start, std::array<int, 3> streams);
  void Signal(int signal) const;
  Duration lead() const { return std::chrono::milliseconds(launch_.spec().warning().lead_ms()); }
  void NoteStart(pid_t pid, const v1::Process& process);
  Status OpenContainers();
  void HearFromContainers(pid_t just_reaped = 0);
  bool AwaitsContainers() const { return containers_ != nullptr && containers_->is_starting(); }
  Result<std::string> WriteScript(const v1::Process& process);
  void FailToStart(const std::string& message, std::optional<int> exit_code = std::nullopt,
                   v1::Cause cause = v1::CAUSE_START_FAILED);
  // SIGTERM is due after `delay`, and SIGKILL after `grace` more, unless they already are sooner.
  void BeginStop(v1::Cause cause, std::string message, Duration grace, Duration delay = {});
  Duration grace() const { return std::chrono::milliseconds(launch_.spec().grace_ms()); }
  v1::RunEnd Finish();

  Host& host_;
  agent::Launch launch_;
  Account account_;
  std::unique_ptr<Enclosure> enclosure_;
  OutputCapture output_;
  std::vector<Path> scripts_;
  std::unique_ptr<Containers> containers_;        // Null if it has none.
  std::unique_ptr<Conversations> conversations_;  // Null until it is needed.
  Fd stdin_;                                      // The processes' end, if it takes input.
  SteadyTime began_at_ = SteadyNow();
  std::optional<SteadyTime> warn_at_;

  int steps_started_ = 0;  // Each init process is a step, and the main ones together are the last.
  std::map<pid_t, const v1::Process*> children_;
  std::set<pid_t> visitors_;  // Started by Talk.
  std::vector<pid_t> started_;
  int64_t start_time_us_ = 0;
  int64_t children_cpu_us_ = 0;
  SteadyTime sampled_at_ = SteadyNow();
  int64_t sampled_cpu_us_ = 0;
  v1::RunEnd end_;  // The first cause stands, as does the first exit code that is not 0.

  Duration time_limit_{};
  bool stopping_ = false;
  bool terminated_ = false;
  SteadyTime terminate_at_ = SteadyTime::max();
  SteadyTime kill_at_ = SteadyTime::max();
  SteadyTime check_at_;
  Duration check_pause_ = std::chrono::milliseconds(1);
};

}  // namespace berth
