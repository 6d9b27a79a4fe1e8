#pragma once

#include <string>

#include "base/files.h"
#include "berth/agent/agent.pb.h"

namespace berth {

// Who an agent is and whom it serves, kept in its folder. While it exists, no other agent can use
// that folder. Not thread-safe.
class AgentIdentity {
 public:
  // Makes the folder and a new identity if there is none.
  static Result<AgentIdentity> Claim(const Path& folder);

  Path folder() const { return file_.parent_path(); }
  // Empty until it has been welcomed once.
  const std::string& cluster_id() const { return cluster_id_; }

  void Introduce(agent::Hello& hello) const;
  // Refuses another cluster than before, and an older epoch.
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
