// Everything that the core knows, as values. Copying one takes constant time, and that is how a
// view is frozen.
#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <string>
#include <vector>

#include "base/cow_map.h"
#include "base/ids.h"
#include "berth/agent/agent.pb.h"
#include "model/jobs/job.h"
#include "model/resources.h"

namespace berth {

// Dense, from 0, and never used again.
using NodeId = uint32_t;
// One connection of an agent, from 1. It means nothing to another server process.
using ConnectionId = uint64_t;

struct Queue {
  const std::string& name() const { return settings->name(); }

  std::shared_ptr<const v1::Queue> settings;
  int64_t queued = 0;
  int64_t runs = 0;
  Resources allocated;
};

inline std::string FullName(const v1::NodeSpec& node) {
  return node.executor() + "/" + node.name();
}

// Leaves room to add and subtract.
inline constexpr int64_t kUnlimitedSlots = INT64_MAX / 2;

struct Node {
  struct Description {
    explicit Description(stored::NodeSet described);

    stored::NodeSet record;
    std::string name;  // EXECUTOR/NAME.
    Resources capacity;
    std::string pool;
    int64_t slots = kUnlimitedSlots;  // How many runs it holds at most.
    // With what pods that are not berth's have taken, because those may go.
    Resources whole_capacity;
    int64_t whole_slots = kUnlimitedSlots;
    std::unique_ptr<const v1::Cordon> cordon;  // If it is unavailable.
  };

  NodeId id() const { return described->record.id(); }
  const v1::NodeSpec& spec() const { return described->record.spec(); }
  const std::string& name() const { return described->name; }
  const Resources& capacity() const { return described->capacity; }

  // Whether such a run can be added on these devices. It knows nothing of a shared machine.
  bool HasRoomFor(const Requirements& needs, Devices devices) const;

  std::shared_ptr<const Description> described;
  int64_t runs = 0;
  Resources allocated;
  Resources reserved_allocated;                    // Of its reserved parts.
  absl::InlinedVector<int16_t, 8> gpus_allocated;  // By device, up to the last that has been used.
};

// It lasts until all members that have arrived have settled.
struct Gang {
  int64_t size() const { return founder->gang->size(); }
  bool IsComplete() const { return arrived == size(); }
  // All that is left of it waits.
  bool IsReady() const { return IsComplete() && queued == unsettled; }

  std::string key;
  std::shared_ptr<const Template> founder;                 // That of a member.
  CowMap<uint64_t, uint64_t> submissions;                  // Their numbers.
  std::vector<std::shared_ptr<const Requirements>> kinds;  // No two are equal.
  int64_t arrived = 0;
  int64_t unsettled = 0;
  int64_t queued = 0;  // Without those that are held.
  int64_t held = 0;
};

// The members of an array, counted. It lasts until the last of them has gone to history.
struct Array {
  // Released and not yet settled, which is what its cap bounds.
  int64_t open() const { return unsettled - held; }

  uint64_t number = 0;
  int64_t unsettled = 0;
  int64_t held = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t unsuccessful = 0;                 // The failed ones too.
  uint64_t settled_sequence = 0;            // Of its last member.
  CowMap<uint32_t, uint32_t> held_records;  // Their first indexes, but not of those with a delay.
};

// A job set, for as long as a job that depends on it has not settled.
struct AwaitedSet {
  // The lowest number in it that has not settled; UINT64_MAX if there is none.
  uint64_t FirstLive() const;
  bool HasFailureBefore(uint64_t number) const {
    return first_unsuccessful != 0 && first_unsuccessful < number;
  }

  std::string key;
  CowMap<uint64_t, uint64_t> live;  // Numbers.
  uint64_t first_unsuccessful = 0;  // See stored::AwaitedSet.
  int64_t dependents = 0;
};

using CordonKey = std::pair<v1::CordonKind, std::string>;

// The first use of an idempotency key.
struct KeyUse {
  std::string digest;
  uint64_t number = 0;
  Time time;
};

// Keys are per queue and owner, so that nobody can take up another user's.
inline std::string ScopedKey(const std::string& queue, const std::string& owner,
                             const std::string& key) {
  return queue + '\0' + owner + '\0' + key;
}

// By id.
using Tokens = CowMap<std::string, std::shared_ptr<const stored::Token>>;

// What follows from the log, up to row `sequence`.
struct State {
  // The record that holds this job, or null.
  const Job* FindJob(JobId id) const {
    const Job* job = jobs.Floor(id);
    return job != nullptr && job->range().Contains(id) ? job : nullptr;
  }

  // Calls `visit(const Job&)` for the part of each record that lies between these indexes, in
  // order, until that returns false.
  template <class Visit>
  void ScanMembers(uint64_t number, uint32_t low, uint32_t high, Visit visit) const {
    const Job* before = jobs.Floor({number, low});
    const bool reaches_in = before != nullptr && before->submission->number == number;
    jobs.Scan(reaches_in ? before->id() : JobId{number, low}, [&](const Job& job) {
      if (job.id() > JobId{number, high}) return false;
      const auto members = job.range().Between(low, high);
      return !members || visit(job.Narrowed(*members));
    });
  }

  // Whether some of the submission has yet to settle.
  bool IsLive(uint64_t number) const;
  // False if the job works with a gang of which a member has settled, and would be waited for.
  bool CanStartAgain(const Job& job) const;
  // Whether the target of a dependency of job `number` has yet to settle. For AFTER_EACH, any of
  // it.
  bool IsLive(const Dependency& dependency, uint64_t number) const;

  // Calls `visit(const Job&)` for each record of the gang that has not settled, in order.
  template <class Visit>
  void ForEachMember(const Gang& gang, Visit visit) const {
    gang.submissions.ForEach([&](uint64_t number) {
      jobs.Scan({number, 0}, [&](const Job& job) {
        if (job.submission->number == number && !job.IsSettled()) visit(job);
        return job.submission->number == number;
      });
    });
  }

  // Calls `visit(const std::string& value)` for the records whose keys start so, in their order.
  template <class Visit>
  void ForEachRecord(const std::string& prefix, Visit visit) const {
    records.Scan(prefix, [&](const auto& record) {
      const bool matches = record->key().starts_with(prefix);
      if (matches) visit(record->value());
      return matches;
    });
  }

  NodeId NextNodeId() const { return nodes.size() + removed_nodes.size(); }
  // Calls `visit(const Node&)` for every id in order, also for the nodes that have been removed.
  template <class Visit>
  void ForEachNodeEver(Visit visit) const {
    for (NodeId id = 0; id < NextNodeId(); ++id) {
      const Node* node = nodes.Find(id);
      visit(node != nullptr ? *node : *removed_nodes.Find(id));
    }
  }

  const v1::Cordon* FindCordon(v1::CordonKind kind, const std::string& name) const;
  // Each gives the cordon that applies, its own or one from above or from its cluster, or null.
  const v1::Cordon* CordonOn(const Node::Description& node) const;
  const v1::Cordon* CordonOnQueue(std::string_view name) const;

  uint64_t sequence = 0;
  Time time;  // Of the latest event.
  uint64_t next_number = 1;
  // From the first of a pair up to the second, lost rows may have used the numbers.
  std::vector<std::pair<uint64_t, uint64_t>> skipped;

  CowMap<std::string, Queue> queues;
  CowMap<NodeId, Node> nodes;
  CowMap<NodeId, Node> removed_nodes;  // They only keep their ids from being used again.
  Resources known_capacity;
  CowMap<std::string, Resources> pools;  // What their known nodes have.
  CowMap<CordonKey, std::shared_ptr<const v1::Cordon>> cordons;
  CowMap<std::string, std::shared_ptr<const v1::RetryPolicy>> retry_policies;
  CowMap<std::string, std::shared_ptr<const stored::Record>> records;
  Tokens tokens;
  CowMap<std::string, Gang> gangs;  // By Job::GangKey.
  CowMap<uint64_t, Array> arrays;
  CowMap<std::string, AwaitedSet> awaited_sets;

  // By first member. Jobs settled in rows up to `retired_through` are only in history.
  CowMap<JobId, Job> jobs;
  uint64_t retired_through = 0;

  // By ScopedKey. Those of rows up to `keys_retired_through` may be only in history.
  struct RecentKey {
    std::string scoped_key;
    KeyUse use;
    uint64_t sequence = 0;
  };
  CowMap<std::string, std::shared_ptr<const RecentKey>> keys;
  uint64_t keys_retired_through = 0;
};

// Which agents are connected. Soft state: never logged, and empty after a restart.
struct Presence {
  struct OfNode {
    ConnectionId connection = 0;  // 0 if its agent is away.
    bool lost = false;
    bool clearing = false;  // Its agent still has stale runs, which hold an unknown part of it.
  };
  struct OfConnection {
    ConnectionId id = 0;
    std::shared_ptr<const std::vector<NodeId>> nodes;
    CowMap<RunId, RunId> stale_runs;
    CowMap<RunId, RunId> unknown_runs;  // Only lost rows knew them. They are left running.
    // Only for the agent of a whole executor, without nodes and runs.
    std::shared_ptr<const agent::Hello> hello;
  };

  OfNode Of(NodeId node) const {
    const OfNode* found = nodes.Find(node);
    return found != nullptr ? *found : OfNode();
  }
  bool IsConnected(NodeId node) const { return Of(node).connection != 0; }
  bool IsReady(NodeId node) const { return IsConnected(node) && !Of(node).clearing; }

  // The connection whose agent has this whole executor, or null.
  const OfConnection* AgentOf(std::string_view executor) const;
  // See agent.Hello. Empty unless an agent of that executor stands by.
  std::string WhyUnreachable(std::string_view executor) const;

  CowMap<NodeId, OfNode> nodes;
  CowMap<ConnectionId, OfConnection> connections;
};

}  // namespace berth
