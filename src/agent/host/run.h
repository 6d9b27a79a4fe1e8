#pragma once

#include <sys/resource.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "agent/host/accounts.h"
#include "agent/host/containers.h"
#include "agent/host/conversations.h"
#include "agent/host/disk_pressure.h"
#include "agent/host/enclosure.h"
#include "agent/host/memory_ranking.h"
#include "agent/host/output_capture.h"
#include "agent/host/spawn.h"
#include "agent/host/temporary_folders.h"
#include "base/system.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// What the runs of one keeper share.
struct Host {
  Path folder;
  Fd epoll;
  Spawner spawner;
  Helpers helpers{epoll.get()};
  Accounts accounts{helpers};
  TemporaryFolders temporary_folders{folder};
  std::optional<OutputBudget> output_budget;  // Once there are settings.
  agent::KeeperSettings settings;
  std::unique_ptr<Enclosures> enclosures;
  bool has_cgroups = false;
  int64_t task_capacity = 0;  // Processes and threads, for all runs together.
};

// One run, from the look-up of its account until nothing of it is left. Nothing here waits for
// anything that the job names. run_start.cc has its start, and run_end.cc its end.
class Run {
 public:
  // If it cannot be started, Advance says so like any other end.
  Run(Host& host, agent::Launch launch);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // In place of its first Advance.
  void Refuse(const StartFailure& failure) { FailToStart(failure); }

  // 0 until a process of the job has been executed.
  int64_t start_time_us() const { return start_time_us_; }
  // See v1.Run.waits_for. Empty unless its start has been slow.
  const std::string& waits_for() const { return waits_for_; }
  int64_t readable_bytes() const { return output_.readable(); }
  // Null if the kernel holds it to its reservation, or it has no processes.
  MemoryUser* memory_user();
  // Nothing before it has one.
  std::optional<DiskPressure::Folder> TemporaryFolder() const;

  // The processes that it has started since the last call.
  std::vector<pid_t> TakeStarted() { return std::exchange(started_, {}); }

  // Has Advance send SIGTERM to every process, and SIGKILL after the grace period.
  void Stop(const agent::Stop& order);
  void KillFor(const DiskPressure::Culprit& culprit);
  // While its job could be started elsewhere, its processes are stopped and its time stands still.
  // This does nothing to a job that is never queued again, or that may overlap.
  void SetPaused(bool paused, SteadyTime now);
  // From its start; zero for none.
  void SetTimeLimit(Duration limit);
  void Hear(const agent::Talk& talk);
  // Adds the answers to what it has heard, as they become due. Call it after each Advance.
  void Answer(SteadyTime now, bool is_over, agent::FromKeeper& outbox);
  // False if the process is not one that this run started.
  bool OnExit(pid_t pid, int status, const rusage& usage);

  // Adds what it holds now, and the CPU that it has used since the last call.
  void Measure(agent::Measurements& measurements);
  // Does what is due. Returns the end once nothing is left; call only Answer after that.
  std::optional<v1::RunEnd> Advance(SteadyTime now);
  // When Advance has something to do even if no process exits.
  std::optional<SteadyTime> deadline() const;

 private:
  enum class Phase : uint8_t {
    kAccount,      // It waits for that to be looked up,
    kOutputFiles,  // and then for those to be opened.
    kProcesses,
    kLastOutput,  // No process is left. It waits for its output files to be written,
    kCleaning,    // and then for its TMPDIR to be emptied.
  };

  // A process of the job that has yet to execute its program.
  struct Starting {
    std::shared_ptr<Spawn> spawn;
    const v1::Process* process = nullptr;
    Time time = WallNow();
    bool is_known = false;  // It is among `children_`.
  };

  struct Unheard {
    agent::Talk talk;
    SteadyTime due;
  };

  // run_start.cc
  void AdvanceStart(SteadyTime now);
  bool IsStarting() const;
  void NoteSlowStart(SteadyTime now);
  std::optional<StartFailure> Prepare();
  Enclosures::Limits ChooseLimits();
  Status OpenStreams();
  void AwaitOutputFiles();
  void StartNext();
  bool StartProcess(int index);
  std::shared_ptr<Spawn> SpawnInside(const v1::Process& process, const std::string& script,
                                     std::array<int, 3> streams, bool wants_pid);
  void FollowStarts(pid_t just_reaped = 0);
  void Adopt(pid_t pid, const v1::Process& process);
  Status OpenContainers();
  void HearFromContainers(pid_t just_reaped = 0);
  Result<std::string> WriteScript(const v1::Process& process);
  void FailToStart(const StartFailure& failure, v1::Cause cause = v1::CAUSE_START_FAILED);

  // run.cc
  void OpenConversations(Fd input);
  Result<pid_t> StartVisitor(const v1::TalkRequest::Start& start, std::array<int, 3> streams);
  void Signal(int signal) const;
  // Without its helpers.
  std::set<pid_t> Processes() const;
  void KeepPaused(SteadyTime now);
  double PartOfCpus() const;
  bool IsOutOfTime(SteadyTime now) const;
  Duration lead() const { return std::chrono::milliseconds(launch_.spec().warning().lead_ms()); }
  Duration grace() const { return std::chrono::milliseconds(launch_.spec().grace_ms()); }

  // run_end.cc
  // SIGTERM is due after `delay`, and SIGKILL after `grace` more, unless they already are sooner.
  void BeginStop(v1::Cause cause, std::string message, Duration grace, Duration delay = {});
  // Each returns true once its phase is over.
  bool EndProcesses(SteadyTime now);
  bool EndOutputFiles(SteadyTime now);
  bool EndCleaning(SteadyTime now);
  v1::RunEnd Finish();

  Host& host_;
  agent::Launch launch_;
  Phase phase_ = Phase::kAccount;
  std::shared_ptr<Accounts::Lookup> lookup_;
  Account account_;
  std::unique_ptr<Enclosure> enclosure_;
  int64_t most_tasks_ = 0;
  std::optional<MemoryUser> memory_user_;
  std::unique_ptr<OutputCopies> copies_;  // Null if it names no output file.
  OutputCapture output_;
  std::vector<Path> scripts_;
  TemporaryFolders::Folder temporary_folder_;
  std::unique_ptr<Helper> cleaner_;
  std::unique_ptr<Containers> containers_;        // Null if it has none.
  std::unique_ptr<Conversations> conversations_;  // Null until it is needed.
  std::list<Unheard> unheard_;
  Fd stdin_;  // The processes' end, if it takes input.
  SteadyTime began_at_ = SteadyNow();
  std::optional<SteadyTime> warn_at_;

  int steps_started_ = 0;  // Each init process is a step, and the main ones together are the last.
  std::vector<Starting> starting_;
  SteadyTime look_at_start_at_;
  Duration start_pause_{};
  std::string waits_for_;
  std::map<pid_t, const v1::Process*> children_;
  std::map<pid_t, std::shared_ptr<Spawn>> visitors_;  // Started by Talk.
  std::vector<pid_t> started_;
  int64_t start_time_us_ = 0;
  int64_t children_cpu_us_ = 0;
  SteadyTime sampled_at_ = SteadyNow();
  int64_t sampled_cpu_us_ = 0;
  v1::RunEnd end_;  // The first cause stands, as does the first exit code that is not 0.

  std::optional<SteadyTime> paused_at_;
  SteadyTime check_pause_at_;

  Duration time_limit_{};
  bool stopping_ = false;
  bool was_told_to_stop_ = false;
  bool terminated_ = false;
  SteadyTime terminate_at_ = SteadyTime::max();
  SteadyTime kill_at_ = SteadyTime::max();
  SteadyTime give_up_at_ = SteadyTime::max();  // On the phase of its end that it is in.
  SteadyTime check_at_;
  Duration check_pause_ = std::chrono::milliseconds(1);
};

}  // namespace berth
