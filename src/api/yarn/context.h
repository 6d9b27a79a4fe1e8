// What the resource manager knows. All of it is on the core's thread.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "api/yarn/settings.h"
#include "api/yarn/wire.h"
#include "berth/stored/yarn.pb.h"
#include "core/core.h"
#include "core/timers.h"

namespace berth::yarn {

inline constexpr const char* kClusterRecord = "yarn/cluster";
inline constexpr const char* kApplicationRecords = "yarn/a/";
inline constexpr const char* kContainerRecords = "yarn/c/";

// For a container to start, and for a master to exit once it has finished.
inline constexpr Duration kContainerPatience = std::chrono::minutes(10);

struct Application;

struct NodeManager {
  using Key = std::pair<std::string, int32_t>;
  static Key KeyOf(const wire::NodeId& id) { return {id.host(), id.port()}; }

  wire::NodeReport report;  // Without what is in use.
  std::string version;
  std::optional<NodeId> node;  // Absent once it has gone.
  uint64_t serial = 0;         // New with each registration.
  bool is_registered = false;  // With this resource manager.
  bool is_silent = false;
  bool is_clearing = false;
  Timer silence;
  wire::HeartbeatResponse last;
  wire::HeartbeatResponse next;    // What is to go out with it.
  std::set<int32_t> applications;  // Those that it may have files of.
};

// The containers of one kind that an attempt wants.
struct Ask {
  struct Key {
    auto operator<=>(const Key&) const = default;

    int32_t priority = 0;  // Lower goes first.
    int64_t request_id = -1;
    int64_t memory = 0;
    int32_t vcores = 0;
  };
  struct Place {
    int32_t count = 0;
    bool relaxes = true;
  };

  int64_t count = 0;
  bool relaxes = true;
  std::map<std::string, Place> places;  // Hosts and racks.
  // 0 while other asks go first.
  DemandId demand = 0;
  int64_t demanded = 0;
  Wishes wishes;
};

// One whose job has a live run.
struct Container {
  const wire::ContainerId& id() const { return record.container().id(); }
  JobId job() const { return {record.job(), 0}; }

  stored::YarnContainer record;
  Application* application = nullptr;
  NodeId node = 0;
  bool is_handed_out = false;  // Someone may hold its token.
  // Until its master has heard of it: what to ask for again, should it end.
  std::optional<std::pair<Ask::Key, Ask>> owed;
  // Set once it is to stop, or has ended: what its master will be told.
  std::optional<wire::ContainerStatus> verdict;
  Timer patience;
  Timer time_limit;
};

// What is not stored of an application's current attempt. Its master sends that again.
struct Attempt {
  std::map<Ask::Key, Ask> asks;
  std::set<Ask::Key> demanding;
  std::set<std::string> blacklist;
  int64_t last_container = 0;
  bool is_registered = false;
  Timer silence;
  float progress = 0;
  wire::AllocateResponse last;
  // These wait for the next answer.
  std::vector<uint64_t> granted;
  std::map<NodeManager::Key, wire::NodeReport> updated_nodes;
  std::set<uint64_t> nodes_with_token;  // By serial.
};

struct Application {
  const wire::Submission& submission() const { return record.submission(); }
  const wire::ApplicationId& id() const { return submission().id(); }
  int32_t number() const { return id().id(); }
  bool has_ended() const { return record.state() >= wire::FINISHED; }
  std::string owner() const { return "yarn:" + record.user(); }
  wire::AttemptId AttemptId(int32_t attempt_number) const;
  wire::AttemptId current_id() const { return AttemptId(record.attempts_size()); }
  const stored::YarnApplication::Attempt& current() const { return *record.attempts().rbegin(); }
  stored::YarnApplication::Attempt& current() { return *record.mutable_attempts()->rbegin(); }

  stored::YarnApplication record;
  Attempt attempt;
  // By attempt and number.
  std::map<std::pair<int32_t, int64_t>, Container*> containers;
  Resources used;
  int64_t usage_saved_ms = 0;
  // Ends that its master has not heard of, and those of the last answer. Both still have records.
  std::deque<wire::ContainerStatus> completed;
  std::vector<wire::ContainerId> unacknowledged;
  Timer lifetime;
};

// Of the NodeManagers, with each machine counted once.
struct Totals {
  int32_t nodes = 0;  // These three are of those that take work.
  Resources capacity;
  Resources free;
  Resources largest;  // Also of those that are away.
};

// An application master to start.
struct Launch {
  uint64_t job = 0;
  wire::NodeId node;
  ::hadoop::ipc::Token node_token;
  wire::StartRequest request;
};

struct Context {
  const State& state() const { return core.state(); }
  FrontEnds& front_ends() const { return core.front_ends(); }
  int64_t now_ms() const { return EpochMillis(front_ends().now().wall); }
  [[nodiscard]] Timer After(Duration delay, std::function<void()> action) {
    return timers.At(front_ends().now().steady + delay, std::move(action));
  }

  // These are null if there is none.
  Application* Find(const wire::ApplicationId& id);
  Container* Find(const wire::ContainerId& id);
  NodeManager* Find(const wire::NodeId& id);
  // The same with the exceptions that clients expect.
  Result<Application*> Get(const wire::ApplicationId& id);
  Result<Container*> Get(const wire::ContainerId& id);

  void Save(const Application& application) const;
  void Save(const stored::YarnContainer& container) const;
  void SaveCluster() const;
  void Forget(const wire::ContainerId& id) const;

  // In a large cluster they may be a fraction of a second old.
  const Totals& totals();

  Core& core;
  const Settings& settings;
  std::string web;  // As others reach it.
  stored::YarnCluster cluster;
  Timers timers;

  std::map<NodeManager::Key, NodeManager> node_managers;
  std::map<NodeId, NodeManager*> by_node;
  std::deque<NodeManager::Key> gone_nodes;  // Oldest first.
  uint64_t last_serial = 0;

  std::map<int32_t, Application> applications;
  std::deque<int32_t> settled;  // They have ended, and have no containers. Oldest first.
  // Each that has not ended either waits under the cap on masters, in its queue by falling priority
  // and then by age, or is admitted.
  std::map<std::string, std::set<std::pair<int64_t, int32_t>>> held_back;
  std::set<int32_t> admitted;
  bool masters_may_start = false;            // The cap is to be looked at again.
  std::map<std::string, Resources> masters;  // Of the admitted, by queue with all below it.

  std::map<uint64_t, Container> containers;  // By job.
  std::map<NodeId, std::set<uint64_t>> jobs_on;
  std::map<DemandId, std::pair<int32_t, Ask::Key>> demands;
  std::set<DemandId> withdrawn;  // Grants for them may be on their way.

  std::vector<Launch> launches;
  Totals known_totals;
  SteadyTime totals_until;
  std::optional<Timer> review;  // Of the masters that wait.
};

}  // namespace berth::yarn
