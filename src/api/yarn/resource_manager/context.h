// The state of the ResourceManager. The other modules of this folder are functions over the Context
// declared here. All of it belongs to the core's thread.
//
// Members named `record`, and `Context::cluster`, are stored in the log. Everything else is rebuilt
// after a restart, from those records and from what NodeManagers and ApplicationMasters (AMs) send
// when they register again.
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

// The key of the cluster's record, and the key prefixes of the others, which an id follows.
inline constexpr const char* kClusterRecord = "yarn/cluster";
inline constexpr const char* kApplicationRecords = "yarn/a/";
inline constexpr const char* kContainerRecords = "yarn/c/";

// How long an allocated container has to start, and how long an AM has to exit after its
// application has finished.
inline constexpr Duration kContainerExpiryInterval = std::chrono::minutes(10);

struct Application;

struct NodeManager {
  // Host and port.
  using Key = std::pair<std::string, int32_t>;
  static Key KeyOf(const wire::NodeId& id) { return {id.host(), id.port()}; }

  wire::NodeReport report;  // Without the usage, which Report adds.
  std::string version;
  std::optional<NodeId> node;  // Absent once it has shut down or been lost.
  uint64_t serial = 0;         // Changes with each registration.
  bool is_registered = false;  // False after a restart, until it registers again.
  // Its heartbeats have stopped, so it gets no containers.
  bool is_unresponsive = false;
  // It gets no containers for now, because it has not sent a heartbeat since it registered, or
  // still runs containers that it must stop.
  bool is_clearing = false;
  // Fires when heartbeats have stopped.
  Timer liveness;
  // Sent again if the NodeManager repeats its last heartbeat.
  wire::HeartbeatResponse last_response;
  wire::HeartbeatResponse next_response;  // Collects the orders for the next heartbeat.
  // The applications whose files it may have, and must be told to clean up.
  std::set<int32_t> applications;
};

// The containers of one priority, request id and size that an attempt wants. An AM describes an ask
// in several ResourceRequests: one for "*", and one for each host or rack that it prefers.
struct Ask {
  struct Key {
    auto operator<=>(const Key&) const = default;

    int32_t priority = 0;  // A lower number is served first.
    int64_t request_id = -1;
    int64_t memory = 0;
    int32_t vcores = 0;
  };
  struct Locality {
    int32_t count = 0;
    bool relax_locality = true;
  };

  // From the request for "*": how many containers are wanted in all, and whether any node will do.
  int64_t count = 0;
  bool relax_locality = true;
  std::map<std::string, Locality> localities;  // By host or rack.
  // The ask's demand on the scheduler, and the count that the scheduler has for it. `demand` is 0
  // while other asks go first.
  DemandId demand = 0;
  int64_t demanded = 0;
  NodePreferences preferences;
};

// A container whose job has a live run.
struct Container {
  const wire::ContainerId& id() const { return record.container().id(); }
  JobId job() const { return {record.job(), 0}; }

  stored::YarnContainer record;
  Application* application = nullptr;
  NodeId node = 0;
  // Its token has been given out, so a NodeManager may be running it.
  bool is_acquired = false;
  // Set until the AM has been told of the container: the ask to restore if it ends before then.
  std::optional<std::pair<Ask::Key, Ask>> ask_to_restore;
  // The status that the AM will be told. It is set as soon as the container has ended or is to be
  // stopped, and heartbeats order the NodeManager to stop any container that has it.
  std::optional<wire::ContainerStatus> completion;
  // See StopContainerAfter.
  Timer expiry;
  Timer time_limit;
};

// The part of an application's current attempt that is not stored. After a restart the AM registers
// again and repeats its asks.
struct Attempt {
  std::map<Ask::Key, Ask> asks;
  // The asks that have a demand.
  std::set<Ask::Key> demanding;
  std::set<std::string> blacklist;
  int64_t last_container = 0;
  bool is_registered = false;
  Timer liveness;  // See ResetAmLiveness.
  // As the AM last reported it, from 0 to 1.
  float progress = 0;
  // Sent again if the AM repeats its last call.
  wire::AllocateResponse last_response;
  // These two are reported by the next Allocate. Containers are identified by their job's number.
  std::vector<uint64_t> newly_allocated;
  std::map<NodeManager::Key, wire::NodeReport> updated_nodes;
  // The NodeManagers, by serial, for which the AM has been given an NMToken.
  std::set<uint64_t> nodes_with_token;
};

struct Application {
  const wire::Submission& submission() const { return record.submission(); }
  const wire::ApplicationId& id() const { return submission().id(); }
  int32_t number() const { return id().id(); }
  bool has_ended() const { return record.state() >= wire::FINISHED; }
  // The owner of the application's jobs. The prefix keeps the names that Hadoop's callers claim
  // apart from berth's authenticated users.
  std::string owner() const { return kOwnerPrefix + record.user(); }
  wire::AttemptId AttemptId(int32_t attempt_number) const;
  wire::AttemptId current_id() const { return AttemptId(record.attempts_size()); }
  const stored::YarnApplication::Attempt& current() const { return *record.attempts().rbegin(); }
  stored::YarnApplication::Attempt& current() { return *record.mutable_attempts()->rbegin(); }

  stored::YarnApplication record;
  Attempt attempt;
  // The live containers, by attempt number and container number. The Context owns them.
  std::map<std::pair<int32_t, int64_t>, Container*> containers;
  Resources used;
  int64_t usage_saved_ms = 0;
  // `completed` has the completions that the AM has not been sent. `unacknowledged` has those of
  // the last Allocate response, which its next call acknowledges. Both kinds still have records.
  std::deque<wire::ContainerStatus> completed;
  std::vector<wire::ContainerId> unacknowledged;
  Timer lifetime;
};

// The resources of the NodeManagers. A machine that has several nodes, such as a NodeManager and an
// agent, is counted once.
struct ClusterTotals {
  // These three cover only the NodeManagers that are connected and not cordoned.
  int32_t nodes = 0;
  Resources capacity;
  Resources free;
  // The most memory and the most vcores that any NodeManager has, including disconnected ones.
  Resources largest;
};

// A startContainers call that will start an AM on a NodeManager.
struct AmLaunch {
  uint64_t job = 0;
  wire::NodeId node;
  ::hadoop::ipc::Token node_token;
  wire::StartRequest request;
};

struct Context {
  const State& state() const { return core.state(); }
  FrontEnds& front_ends() const { return core.front_ends(); }
  int64_t now_ms() const { return EpochMillis(front_ends().now().wall); }
  // Runs `action` after `delay`, unless the returned timer is destroyed or replaced first.
  [[nodiscard]] Timer After(Duration delay, std::function<void()> action) {
    return timers.At(front_ends().now().steady + delay, std::move(action));
  }

  // These return null if the id is unknown.
  Application* Find(const wire::ApplicationId& id);
  Container* Find(const wire::ContainerId& id);
  NodeManager* Find(const wire::NodeId& id);
  // As Find, but an unknown id is an error with the Java exception that clients expect.
  Result<Application*> Get(const wire::ApplicationId& id);
  Result<Container*> Get(const wire::ContainerId& id);

  // These write or delete a record as part of the current batch.
  void Save(const Application& application) const;
  void Save(const stored::YarnContainer& container) const;
  void SaveCluster() const;
  void DeleteContainerRecord(const wire::ContainerId& id) const;

  // The result is cached for 10 ms for each full 100 nodes, so with 5,000 nodes it can be 0.5 s
  // old.
  const ClusterTotals& totals();

  Core& core;
  const Settings& settings;
  std::string web;  // HOST:PORT of the REST API, as other hosts reach it.
  stored::YarnCluster cluster;
  Timers timers;

  // Includes the most recently lost or shut down, which `inactive_nodes` lists and `by_node` lacks.
  std::map<NodeManager::Key, NodeManager> node_managers;
  std::map<NodeId, NodeManager*> by_node;
  std::deque<NodeManager::Key> inactive_nodes;  // Oldest first.
  uint64_t last_serial = 0;

  std::map<int32_t, Application> applications;
  // The applications that have ended and have no containers left, oldest first.
  std::deque<int32_t> completed_applications;
  // The state of the AM limit; see am_limit.h. Every application that has not ended is either in
  // `pending`, under its queue and by descending priority and then age, or in `activated`.
  std::map<std::string, std::set<std::pair<int64_t, int32_t>>> pending;
  std::set<int32_t> activated;
  bool needs_activation = false;  // ActivateApplications is due.
  // What the AMs of activated applications hold, for each queue including its subqueues.
  std::map<std::string, Resources> am_resources;

  std::map<uint64_t, Container> containers;  // By job number.
  // The keys of the containers on each node.
  std::map<NodeId, std::set<uint64_t>> jobs_on;
  // The application and ask of each demand.
  std::map<DemandId, std::pair<int32_t, Ask::Key>> demands;
  // Demands that were removed during the current batch. Their grants may still arrive, and must be
  // released.
  std::set<DemandId> withdrawn;

  // The AMs to start once the current batch has been committed.
  std::vector<AmLaunch> launches;
  ClusterTotals cached_totals;
  SteadyTime totals_expiry;
  std::optional<Timer> am_review;  // Set while ScheduleAmReview has a review outstanding.
};

}  // namespace berth::yarn
