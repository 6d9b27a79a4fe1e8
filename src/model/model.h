// The one place where state changes, live and in recovery.
#pragma once

#include <absl/container/btree_set.h>

#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "berth/stored/events.pb.h"
#include "model/jobs/holdings.h"
#include "model/state.h"

namespace berth {

// Told of each change as it is applied. It may read queues, nodes and cordons from the state then,
// and jobs and gangs once the event has been applied.
class ModelObserver {
 public:
  virtual ~ModelObserver() = default;
  // It is new, or its settings have changed. A queue comes after its parent.
  virtual void OnQueue(const Queue& queue) = 0;
  virtual void OnQueueDeleted(const std::string& name) = 0;
  virtual void OnNode(const Node& node) = 0;
  // It has been set or lifted.
  virtual void OnCordon(const v1::Cordon& cordon) = 0;
  // A record joined or left the released jobs. One that is split leaves, and its parts join.
  virtual void OnQueued(const Job& job) = 0;
  virtual void OnDequeued(const Job& job) = 0;
  virtual void OnRunBegan(const Job& job) = 0;
  virtual void OnRunTerminating(const Job& job) = 0;
  // It has another template, which needs the same room. The old one lasts until this returns.
  virtual void OnRunAmended(const Job& job) = 0;
  virtual void OnRunEnded(const Job& job) = 0;
};

// A State, and indexes that can be worked out from it. Not thread-safe.
class Model {
 public:
  Model() = default;
  explicit Model(State state);

  const State& state() const { return state_; }
  const Node* FindNode(const std::string& name) const;
  // The jobs with a live run there.
  const absl::btree_set<JobId>& JobsOn(NodeId node) const { return jobs_on_[node]; }
  // The live ones, on all nodes.
  int64_t runs() const { return runs_; }
  const Holdings& holdings() const { return holdings_; }

  // See v1::Queue.closed.
  const absl::btree_set<std::string>& closed_queues() const { return closed_queues_; }

  // Tells `observer` of all that exists, then of every change. It must outlive those changes.
  void Observe(ModelObserver& observer);

  // Applies an event of row state().sequence + 1. The event must follow from the state, as those
  // of the core do; any other stops the process.
  void Apply(const stored::Event& event);
  void EndRow() { ++state_.sequence; }

  // Drops what history has, up to that row: settled jobs, and the keys used before `keys_before`.
  void Retire(uint64_t sequence, Time keys_before);

 private:
  friend class SnapshotReader;

  void Apply(const stored::ControlEvent& event);
  void Apply(const stored::JobEvent& event);
  void Submit(const stored::Submitted& submitted, Time time);
  void ChangeRuns(const stored::JobEvent& event, const Requirements& needs,
                  stored::Progress& progress);
  void SetQueue(const v1::Queue& settings);
  void SetNode(const stored::NodeSet& record);
  void SetCordon(const v1::Cordon& cordon, bool is_set);
  void SetRetryPolicy(const v1::RetryPolicy& policy);
  void SetRecord(const stored::Record& record);
  void SetToken(const stored::Token& token);
  void Amend(Job& job, const stored::Template& amended);
  void CountCapacity(const Node& node, int64_t sign);

  void Update(Job& job, const stored::Updated& updated);
  void AwaitSet(const stored::AwaitedSet& record);
  // Counts a record that is new to this state into its gang, array, job set and holdings.
  void Enlist(const Job& job);
  void Settle(const Job& job);
  void SettleInSets(const Job& job);

  // Adds or replaces a record, and counts it in the totals and indexes.
  void Put(Job job);
  // Counts a record in (1) or out (-1).
  void CountQueued(const Job& job, int64_t sign);
  void CountRun(const Job& job, int64_t sign);
  // Cuts `members` out of their record. They are returned, no longer counted as queued.
  Job Isolate(JobRange members);

  State state_;
  Templates templates_;
  StringMap<NodeId> node_ids_;
  absl::btree_set<std::string> closed_queues_;
  std::vector<absl::btree_set<JobId>> jobs_on_;
  int64_t runs_ = 0;
  Holdings holdings_;
  // All in the order of the log.
  std::deque<std::pair<uint64_t, uint64_t>> settled_arrays_;
  std::deque<std::pair<uint64_t, JobId>> settled_;
  std::deque<std::shared_ptr<const State::RecentKey>> recent_keys_;
  ModelObserver* observer_ = nullptr;
};

}  // namespace berth
