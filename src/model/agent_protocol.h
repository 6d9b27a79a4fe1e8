// What both ends of the agent protocol need besides its messages.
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

// Calls `visit(const agent::Launch&)` for each launch, with what it left out filled in.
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

// Whether an agent that last served this cluster, at this epoch, may serve the server of `welcome`.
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
