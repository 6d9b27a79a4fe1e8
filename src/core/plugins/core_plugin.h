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

// The part of a front end that lives in the core, on its thread. It hears of each event before the
// row is committed, so its records change in the same commit, and need no cursor.
//
// It is made anew with each core, from its records, and goes with it. It may give the core any
// command, except from its destructor.
class CorePlugin {
 public:
  using Maker = std::function<std::unique_ptr<CorePlugin>(Core&)>;

  virtual ~CorePlugin() = default;

  // In order, and some time after they were applied: the state may have moved on.
  virtual void OnEvent(const stored::Event& event) = 0;
  // Also those of other front ends.
  virtual void OnGrants(std::span<const GrantChange> changes) = 0;
  virtual void OnNodeLost(NodeId node) = 0;
  // Once NextDeadline has come.
  virtual void OnDeadline() = 0;
  virtual std::optional<SteadyTime> NextDeadline() const = 0;

  // What is to be done, on any thread, once the step is on disk; or null. It must not block.
  virtual std::function<void()> TakeOutput() = 0;
};

}  // namespace berth
