// An agent's persistent identity.
#pragma once

#include <string>

#include "base/os/files.h"
#include "berth/agent/agent.pb.h"

namespace berth {

// The agent's id, the cluster that it serves and the highest epoch that it has seen, stored in the
// agent's folder. The object locks that folder against other agents. Not thread-safe.
class AgentIdentity {
 public:
  // Locks `folder` and loads the identity, creating both if need be. Fails with kAlreadyExists if
  // another agent has the lock.
  static Result<AgentIdentity> Claim(const Path& folder);

  Path folder() const { return file_.parent_path(); }
  // Empty until a server has welcomed the agent for the first time.
  const std::string& cluster_id() const { return cluster_id_; }

  void FillHello(agent::Hello& hello) const;
  // Stores the server's cluster id and epoch. Fails if the agent has served a different cluster, or
  // has seen a later epoch.
  Status Accept(const agent::Welcome& welcome);

 private:
  Status Save() const;

  Path file_;
  Fd lock_;
  std::string agent_id_;
  std::string cluster_id_;
  uint64_t epoch_ = 0;
};

}  // namespace berth
