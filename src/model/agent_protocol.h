// Helpers for the agent protocol that both the server and the agent use.
#pragma once

#include <utility>

#include "base/ids.h"
#include "berth/agent/agent.pb.h"

namespace berth {

inline constexpr uint32_t kAgentProtocolVersion = 1;

inline RunId FromMessage(const agent::RunId& id) { return {{id.number(), id.index()}, id.run()}; }

inline agent::RunId ToMessage(RunId id) {
  agent::RunId message;
  message.set_number(id.job.number);
  message.set_index(id.job.index);
  message.set_run(id.run);
  return message;
}

// Calls `visit(const agent::Launch&)` for each launch. A launch may leave out a spec or environment
// that equals that of the launch before, and this moves them over. So a launch is complete only
// during its own call.
template <class Visit>
void ForEachLaunch(agent::Orders& orders, Visit visit) {
  agent::Launch none;
  agent::Launch* before = &none;
  for (agent::Launch& launch : *orders.mutable_launches()) {
    if (launch.same_spec()) launch.set_allocated_spec(before->release_spec());
    if (launch.same_environment())
      launch.mutable_environment()->swap(*before->mutable_environment());
    visit(std::as_const(launch));
    before = &launch;
  }
}

// Checks that an agent which last served `cluster_id` at `epoch` may serve the server that sent
// `welcome`. An older epoch is a temporary error if the store is shared, because a newer leader
// exists.
inline Status CheckSameCluster(const std::string& cluster_id, uint64_t epoch,
                               const agent::Welcome& welcome) {
  if (!cluster_id.empty() && cluster_id != welcome.cluster_id()) {
    return Error(Code::kFailedPrecondition,
                 "the agent belongs to cluster {}, and this server to {}; to join this one, give "
                 "the agent another --state, or delete its folder",
                 cluster_id, welcome.cluster_id());
  }
  if (epoch > welcome.epoch() && welcome.is_shared())
    return Error(Code::kUnavailable, "this server is at epoch {}, and the agent has seen {}",
                 welcome.epoch(), epoch);
  if (epoch > welcome.epoch()) {
    return Error(Code::kFailedPrecondition,
                 "the agent has seen epoch {} of this cluster, and this server is at {}, so its "
                 "state is an old copy; to go on from that, make a backup of it and restore that",
                 epoch, welcome.epoch());
  }
  return Ok();
}

}  // namespace berth
