// A framework, and what the master's parts share. All of it is on the core's thread.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "api/mesos/settings.h"
#include "api/mesos/stream.h"
#include "base/text.h"
#include "berth/stored/mesos.pb.h"
#include "core/core.h"
#include "core/timers.h"
#include "model/ports.h"

namespace berth::mesos {

struct Role {
  struct Filter {
    OfferSize size;
    Timer expiry;
  };

  using Terms = std::pair<std::string, bool>;  // Its sharer, and whether it takes GPUs.

  bool suppressed = false;
  Terms terms;
  DemandId demand = 0;  // 0 while it gets no offers.
  std::map<NodeId, std::list<Filter>> filters;
};

struct Framework {
  const std::string& id() const { return info.id().value(); }
  bool Has(Capability::Type capability) const;
  // Frameworks of one name are one user of their queue.
  std::string Sharer() const;

  stored::MesosFramework record;
  wire::FrameworkInfo info;
  uint64_t serial = 0;
  std::shared_ptr<Stream> stream;  // Null while it is not connected.
  Timer timer;                     // For its next heartbeat, or the end of its failover time-out.

  std::map<std::string, Role> roles;  // Empty while it is not connected.
  std::set<GrantId> offers;
  std::optional<Timer> sitting;  // It has let an offer go unanswered, and for now its offers yield.

  StringMap<uint64_t> tasks;  // The numbers of their jobs, by id.
  std::deque<std::shared_ptr<const stored::MesosTask>> completed;  // The last few since the start.
};

// What is offered or in use on a node, of the things that the scheduler does not count.
struct Taken {
  Ports ports;
  Devices reserved_gpus = 0;
};

struct Context {
  FrontEnds& front_ends() const { return core.front_ends(); }
  Time now() const { return front_ends().now().wall; }
  [[nodiscard]] Timer After(Duration delay, std::function<void()> action) {
    return timers.At(front_ends().now().steady + delay, std::move(action));
  }
  // It is dropped if the framework is not connected.
  void Send(const Framework& framework, const Event& event) {
    if (framework.stream != nullptr) outbox.Add(framework.stream, event);
  }

  Core& core;
  Settings settings;
  // Starts the ids that this master makes, so that none is an earlier master's.
  std::string incarnation;
  Timers timers;
  Outbox outbox;
  absl::flat_hash_map<NodeId, Taken> taken;
};

std::vector<std::string> RolesOf(const wire::FrameworkInfo& info);
// Of a SUBSCRIBE or an UPDATE_FRAMEWORK.
Status ValidateFramework(const Call::Subscribe& subscribe);

}  // namespace berth::mesos
