// The interface by which a front end runs inside the core.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/time.h"
#include "berth/stored/events.pb.h"
#include "scheduler/backlog/grants.h"

namespace berth {

class Core;

// The part of a front end that runs on the core's thread. It sees each event before the row is
// committed, so its records change in the same commit, and it needs no cursor.
//
// Each new core makes its plugins afresh from their records, and owns them. A plugin may give the
// core any command, except from its destructor.
class CorePlugin {
 public:
  using Maker = std::function<std::unique_ptr<CorePlugin>(Core&)>;

  virtual ~CorePlugin() = default;

  // Called for each event in order. The state may already include later events.
  virtual void OnEvent(const stored::Event& event) = 0;
  // The changes include the grants of other front ends.
  virtual void OnGrants(std::span<const GrantChange> changes) = 0;
  virtual void OnNodeLost(NodeId node) = 0;
  // Called once the time that NextDeadline gave has come.
  virtual void OnDeadline() = 0;
  virtual std::optional<SteadyTime> NextDeadline() const = 0;

  // Returns what is to be done once the batch is on disk, or null. That function may run on any
  // thread, and must not block.
  virtual std::function<void()> TakeOutput() = 0;
};

}  // namespace berth
