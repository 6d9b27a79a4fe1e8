// Who may be preempted for whom, and who loses least.
#pragma once

#include <optional>
#include <vector>

#include "scheduler/actions/node_search.h"

namespace berth::scheduler {

// A run, a grant, or a gang by one of its members.
struct Victim {
  // The least goes first.
  struct Loss {
    int64_t tier = VictimOrder::kGrantTier;  // Its urgency. Grants and borrowers are below any.
    double slack = 0;  // Its account's fair share over its share, and at most 1.
    double work = 0;   // Its size, times how long it has run.

    void Add(const Loss& other);
    auto operator<=>(const Loss&) const = default;
  };

  NodeState* node = nullptr;
  Tenancy tenancy;
  stored::PreemptionKind cause = stored::PREEMPTION_KIND_URGENCY;
  Loss loss;
};

// Whether there may be victims for work of this urgency, or of this shape if it is given. It takes
// constant time, and needs the pool's fair shares.
bool MayHaveVictims(const ShareNode& account, int32_t urgency, const Shape* shape);

// The rules for one newcomer. Only preemptible runs and grants can be victims, and only if
// - they borrowed the newcomer's reserved room, or
// - they are offers that yield, or
// - they are less urgent, or
// - they are as urgent, their side of the tree is above its protected share, and the newcomer's
//   side stays below where theirs was.
class Victims {
 public:
  Victims(const ShareNode& account, const PoolShape& pool_shape, const PlacementTerms& terms,
          double protected_fraction, Time now);

  // `chosen` are the victims that are counted as gone, although their shares still have them.
  std::optional<Victim> Consider(NodeState& node, const Tenancy& tenancy,
                                 std::span<const Victim> chosen) const;

  // The victims that lose least of those that make room for one member on the node, none of whom
  // can be spared. Nothing if there is no such set.
  std::optional<std::vector<Victim>> On(NodeState& node, const PoolShape::Part& part) const;

  // The victims of one account in one tier.
  struct Group {
    const ShareNode* account;
    Victim::Loss loss;
    JobId first;
  };
  // Those below `share` that may have a victim, the likeliest first.
  std::vector<Group> GroupsUnder(const ShareNode& share) const;

 private:
  bool IsFair(const ShareNode& account, bool is_grant, std::span<const Victim> chosen) const;
  void AddGroups(const ShareNode& share, std::vector<Group>& groups) const;

  const ShareNode& account_;
  const PoolShape& pool_shape_;
  const Shape& shape_;
  const Resources& size_;  // The most that it can get.
  bool is_demand_;
  const PlacementTerms& terms_;
  double protected_fraction_;
  Time now_;
};

}  // namespace berth::scheduler
