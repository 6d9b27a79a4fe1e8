#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <optional>
#include <string>

#include "berth/agent/agent.pb.h"
#include "core/jobs/runs.h"
#include "core/nodes/start_probes.h"
#include "core/recorder.h"
#include "scheduler/scheduler.h"

namespace berth {

// The core's side of agents: who is connected, what they report, and when their nodes are lost.
// Nothing that an agent sends is trusted to be valid, current or new. Answers are effects.
// agents_nodes.cc and agents_ends.cc have parts of it.
class Agents {
 public:
  // The grace period of every node that is away starts at `now`.
  Agents(Recorder& recorder, Scheduler& scheduler, const Policy& policy, Presence presence,
         SteadyTime now);

  const Presence& presence() const { return presence_; }
  void SetTime(SteadyTime now) { now_ = now; }

  // Registers the nodes and reconciles their runs, or closes the connection with the cause.
  void Connect(ConnectionId connection, const agent::Hello& hello);
  void Disconnect(ConnectionId connection);
  void Report(ConnectionId connection, const agent::Report& report);
  // See v1.NodeSpec.unavailable.
  void SetUnavailable(ConnectionId connection, const std::string& reason);
  void HearProbe(ConnectionId connection, const agent::ProbeResult& result) {
    probes_.Hear(connection, result, now_);
  }
  // Ends the runs that failed to start, once it is known whose fault that was.
  void ConcludeProbes();

  // For the agent of a whole executor. The runs of a node that is gone are lost.
  void ChangeNodes(ConnectionId connection,
                   const google::protobuf::RepeatedPtrField<agent::NodeChange>& changes);

  // For a front end's own nodes (see NodeSpec.launched_by), whose runs it starts and stops itself.
  // Attach registers one or describes it anew, and leaves its runs as they are.
  Result<NodeId> Attach(const v1::NodeSpec& spec);
  // It is there. See Presence.
  void SetReady(NodeId node, bool clearing);
  // It is away, and its grace period starts.
  void Detach(NodeId node) { SetPresence(node, {}); }
  // Its runs are lost. It is removed, unless it has a cordon to come back to.
  void Dismiss(NodeId node);
  // For a job with a live run.
  void NoteStart(const Job& job);
  void End(const Job& job, int64_t start_time_us, const v1::RunEnd& end, NextRun next = {});

  // Sends the job's live run to its node, or asks for it to be stopped. If the agent is away,
  // reconciliation does that when it returns.
  void Launch(const Job& job);
  void Stop(const Job& job, std::optional<Duration> grace = std::nullopt);
  // Tells the node of the job's time limit.
  void Extend(const Job& job);
  // Preempts a running job, and with it the rest of its gang. Returns how many jobs those are.
  int64_t Evict(JobId id, std::string_view author, const stored::Preempted& why);
  // Removes the executor's nodes that are not connected and have no run.
  void DeleteExecutor(const std::string& name, std::string_view author);

  std::optional<SteadyTime> NextDeadline() const;
  // Gives up one node whose grace period is over. Nothing if there is none.
  std::optional<NodeId> LoseNext();

 private:
  Status Check(const agent::Hello& hello) const;
  NodeId Register(const agent::Hello& hello, const v1::NodeSpec& spec);
  void Record(const stored::NodeSet& record);
  // Those that have not been removed.
  std::vector<const Node*> NodesOn(const std::string& host);
  // The machine that the nodes of its host share, with this one among them; empty if they share
  // none.
  std::string SharedMachine(const v1::NodeSpec& spec);
  void Replace(ConnectionId old);
  void Remove(NodeId id, std::string_view author);
  void RemoveUnlisted(const std::string& executor);
  void Reconcile(NodeId node, bool same_journal, Time given_up_at, absl::btree_set<RunId>& held);
  // Null unless that run is live, and on a node of this connection.
  const Job* FindCurrent(ConnectionId connection, RunId id) const;
  Duration GraceOf(NodeId node) const;
  void LoseRuns(NodeId node, const std::string& message, bool node_fault);
  void SetPresence(NodeId node, Presence::OfNode presence);
  void SetClearing(ConnectionId connection, bool clearing);
  void End(const Job& job, v1::Cause cause, const std::string& message, NextRun next = {});
  int64_t EvictGang(const std::string& key, std::string_view author, const stored::Preempted& why);
  void Preempt(const Job& job, std::string_view author, stored::Preempted why);
  // What the end of a run does to the rest of its gang, unless that had been stopped already.
  void ShareFate(const Job& job);
  void StopStale(ConnectionId connection, RunId id);

  Recorder& recorder_;
  Scheduler& scheduler_;
  const Policy& policy_;
  Presence presence_;
  SteadyTime now_;
  StartProbes probes_{recorder_, presence_};
  absl::btree_map<std::string, absl::btree_set<NodeId>> by_host_;
  // For the nodes that are away and not yet lost.
  absl::btree_map<NodeId, SteadyTime> deadline_of_;
  absl::btree_set<std::pair<SteadyTime, NodeId>> deadlines_;
};

}  // namespace berth
