// The master's state for one framework, and the context that Master, Offers and Tasks share. All of
// it belongs to the core's thread.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "api/mesos/settings.h"
#include "api/mesos/stream.h"
#include "base/strings.h"
#include "berth/stored/mesos.pb.h"
#include "core/core.h"
#include "core/timers.h"
#include "model/ports.h"

namespace berth::mesos {

// One role of a connected framework.
struct Role {
  // Resources that the framework declined on an agent. Until the filter expires, the role gets no
  // offer there that is no larger than `size`.
  struct Filter {
    OfferSize size;
    Timer expiry;
  };

  // What the role's demand was created with: the framework's Sharer(), and whether it has the
  // capability GPU_RESOURCES. If either changes, the demand is replaced.
  using Terms = std::pair<std::string, bool>;

  bool suppressed = false;
  Terms terms;
  DemandId demand = 0;  // 0 while the role gets no offers.
  std::map<NodeId, std::list<Filter>> filters;
};

struct Framework {
  const std::string& id() const { return info.id().value(); }
  bool Has(Capability::Type capability) const;
  // The user that the framework counts as in its queue's fair share. Frameworks with the same owner
  // and name count as one user.
  std::string Sharer() const;

  stored::MesosFramework record;
  wire::FrameworkInfo info;
  // Tells frameworks apart within this master, from 1. It is not stored.
  uint64_t serial = 0;
  std::shared_ptr<Stream> stream;  // Null while the framework is disconnected.
  // Fires for the next heartbeat or, while disconnected, at the end of the failover timeout.
  Timer timer;

  std::map<std::string, Role> roles;  // Empty while the framework is disconnected.
  // The outstanding offers, each identified by its first grant.
  std::set<GrantId> offers;
  // Set after an offer was rescinded that had gone unanswered for `offer_hold`. While it is set,
  // the framework's new offers yield to other work from the start. The timer clears it.
  std::optional<Timer> unresponsive;

  StringMap<uint64_t> tasks;  // Job numbers, by task id.
  // The most recently completed tasks, for /state. They are not stored, so a restart loses them.
  std::deque<std::shared_ptr<const stored::MesosTask>> completed;
};

// The resources of one node that the scheduler does not track, so the master has to: ports that are
// offered or in use, and statically reserved GPUs that tasks use.
struct UntrackedResources {
  Ports ports;
  Devices reserved_gpus = 0;
};

struct Context {
  FrontEnds& front_ends() const { return core.front_ends(); }
  Time now() const { return front_ends().now().wall; }
  // Runs `action` after `delay`, unless the returned timer is destroyed or replaced first.
  [[nodiscard]] Timer After(Duration delay, std::function<void()> action) {
    return timers.At(front_ends().now().steady + delay, std::move(action));
  }
  // Sends `event` once the current batch has been committed. Drops it if the framework is
  // disconnected.
  void Send(const Framework& framework, const Event& event) {
    if (framework.stream != nullptr) outbox.Add(framework.stream, event);
  }

  Core& core;
  Settings settings;
  // A random prefix for framework and offer ids, so that they differ from an earlier master's.
  std::string id_prefix;
  Timers timers;
  Outbox outbox;
  absl::flat_hash_map<NodeId, UntrackedResources> taken;
};

// Returns `roles` if the framework has the capability MULTI_ROLE, and otherwise its one `role`.
std::vector<std::string> RolesOf(const wire::FrameworkInfo& info);
// Validates the body of a SUBSCRIBE or UPDATE_FRAMEWORK call.
Status ValidateFramework(const Call::Subscribe& subscribe);

}  // namespace berth::mesos
