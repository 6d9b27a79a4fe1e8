#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "scheduler/backlog/backlog.h"

namespace berth::scheduler {

// Room that is being freed, and the work that it is kept for.
struct Claim {
  Lane* lane = nullptr;
  Rank rank;
  std::vector<JobId> members;  // For a demand, the id of the grant that it will be.
  std::vector<Assignment> assignments;
  bool fair_share_exempt = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
  size_t unready = 0;  // The seat that was last found to be taken still.
};

// Work with a claim is out of its lane, and counts in its share as if it ran.
class Claims {
 public:
  Claims(Cluster& cluster, Backlog& backlog) : cluster_(cluster), backlog_(backlog) {}

  // `templates` has one for each member.
  void Add(Claim claim, std::span<const Template* const> templates, Time now);

  // Each puts the work back into its lane.
  void Drop(JobId member);
  void DropOn(const NodeState& node);
  template <class Matches>
  void DropIf(Matches matches) {
    std::vector<JobId> firsts;
    for (const auto& [member, claim] : by_member_) {
      if (member == claim->members.front() && matches(*claim)) firsts.push_back(member);
    }
    for (const JobId member : firsts) Drop(member);
  }

  // After something has left this node.
  void Recheck(const NodeState& node);
  // After quotas may have grown.
  void RecheckQuotas() { to_check_.merge(awaiting_quota_); }
  // A claim whose room and quotas are free now, or null. The same again until it is dropped.
  const Claim* NextReady();
  // A claim, at least so urgent, whose work can start at once in the pool's free room, and so need
  // not wait for its victims; or null. Fills in the seats there.
  const Claim* FindMovable(Pool& pool, int32_t urgency, Time now,
                           std::vector<Assignment>& assignments);

 private:
  enum class Readiness { kReady, kAwaitsRoom, kAwaitsQuota };
  Readiness Check(Claim& claim);
  bool CanMove(const Claim& claim, PoolShape& pool_shape, Time now,
               std::vector<Assignment>& assignments);

  Cluster& cluster_;
  Backlog& backlog_;
  absl::btree_map<JobId, std::shared_ptr<Claim>> by_member_;
  // These have claims' first members.
  absl::flat_hash_map<const Lane*, absl::btree_set<JobId>> by_lane_;
  absl::btree_set<JobId> to_check_;
  absl::btree_set<JobId> awaiting_quota_;
};

}  // namespace berth::scheduler
