// What the scheduler knows and the state does not, as values. It travels with each view, so readers
// explain and report without holding the scheduler up.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "model/policy.h"
#include "model/state.h"
#include "scheduler/fair_share.h"
#include "scheduler/room.h"

namespace berth {

// One share of one pool, with all that is below it.
struct Standing {
  struct Key {
    std::string pool;
    std::string queue;
    ShareKind kind = ShareKind::kPool;
    std::string user;

    // Not for a pool's.
    Key Parent() const;
    auto operator<=>(const Key&) const = default;
  };

  Key key;
  double weight = 1;
  Resources used;
  Wanted wanted;
  std::vector<Quota> quotas;
  bool rate_limited = false;
};

// What one round did in one place.
struct RoundTally {
  uint64_t number = 0;
  Time time;
  Duration duration{};
  int64_t placed = 0;
  Resources placed_resources;
  int64_t preempted = 0;
  Resources preempted_resources;

  // Only in Scope::kQueueOnExecutor.
  std::vector<std::pair<int32_t, Resources>> placed_by_urgency;
  JobId first_placed;  // Its number is 0 if only grants were made.
  JobId first_preempted;
};

// How long the rounds since the start have taken.
struct RoundTimes {
  static constexpr Duration kFirstBound{100};  // Each further bound is twice the last.

  std::array<int64_t, 16> counts{};  // The last has no bound.
  Duration sum{};
};

enum class Scope : uint8_t { kPool, kExecutor, kQueue, kQueueOnExecutor };

// The name of a kQueueOnExecutor.
inline std::string QueueOnExecutor(const std::string& executor, const std::string& queue) {
  return executor + ' ' + queue;
}

// The last rounds that did anything in a pool, an executor or a queue, and that placed anything.
struct Activity {
  RoundTally active;
  RoundTally placing;
};

struct PoolOutlook {
  struct Reserved {
    JobId job;
    std::string queue;
    std::vector<NodeId> nodes;
    Time time;  // Time::max() if it is not known.
  };

  std::string name;
  Resources capacity;
  std::vector<Reserved> reservations;
};

// A node on which new work can have less than its runs leave.
struct Narrowing {
  enum class Cause : uint8_t { kReservation, kClaim, kGrant, kMachine };

  NodeId node = 0;
  Room free;                      // For work that may use the room reserved on this node.
  Room open;                      // For any work.
  Cause cause = Cause::kMachine;  // Why `free` is less than its runs leave.
  std::vector<JobId> claimants;
  bool has_grants = false;
  Resources granted;
};

struct Outlook {
  template <class Key, class Value>
  using Map = CowMap<Key, std::shared_ptr<const Value>>;

  std::shared_ptr<const Policy> policy = std::make_shared<const Policy>();
  Map<std::string, PoolOutlook> pools;
  Map<Standing::Key, Standing> standings;
  Map<NodeId, Narrowing> narrowings;
  Map<std::pair<Scope, std::string>, Activity> activity;
  // By pool. Only the number, the time and the duration are set.
  CowMap<std::string, RoundTally> latest_rounds;
  RoundTimes round_times;
};

// Everything that a reader needs, as of one step of the core.
struct View {
  State state;
  Presence presence;
  Outlook outlook;
};

}  // namespace berth
