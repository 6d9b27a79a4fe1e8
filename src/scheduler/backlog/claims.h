// Claims. Preempted runs take time to stop, and meanwhile a claim keeps their resources for the job
// that is to have them. Claims are not stored.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "scheduler/backlog/backlog.h"

namespace berth::scheduler {

// Resources that terminating runs will free, and the job, gang or demand that they are kept for.
struct Claim {
  Lane* lane = nullptr;
  LaneKey lane_key;
  std::vector<JobId> members;  // For a demand, one placeholder in the form of a grant's id.
  std::vector<Assignment> assignments;
  bool fair_share_exempt = false;
  stored::PreemptionKind made_room_by = stored::PREEMPTION_KIND_UNSPECIFIED;
  size_t last_blocked = 0;  // The index of the member that could not start at the last check.
};

// All current claims. A job with a claim is taken out of its lane, and counts in its account's
// share as if it were running.
class Claims {
 public:
  Claims(Cluster& cluster, Backlog& backlog) : cluster_(cluster), backlog_(backlog) {}

  // Takes the job out of its lane, and gives each member a tenancy on its node. `templates` has one
  // element for each member.
  void Add(Claim claim, std::span<const Template* const> templates, Time now);

  // These three end claims, and put their jobs back into their lanes. Drop ends the whole claim
  // that the member is part of, if there is one.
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

  // Call this when a run or a grant has left the node, so that NextReady checks the claims on its
  // machine, and those that wait for a quota.
  void Recheck(const NodeState& node);
  // Call this when quotas may have gained headroom.
  void RecheckQuotas() { to_check_.merge(awaiting_quota_); }
  // A claim whose resources and quotas are free now, or null. The caller must drop the claim, or
  // the next call returns it again.
  const Claim* NextReady();
  // A claim of at least this urgency whose job fits in the pool's free resources now, and so need
  // not wait for its victims. Fills in `assignments` with the new nodes. Null if there is none.
  const Claim* FindMovable(Pool& pool, int32_t urgency, Time now,
                           std::vector<Assignment>& assignments);

 private:
  enum class Readiness { kReady, kAwaitsResources, kAwaitsQuota };
  Readiness Check(Claim& claim);
  bool CanMove(const Claim& claim, PoolShape& pool_shape, Time now,
               std::vector<Assignment>& assignments);

  Cluster& cluster_;
  Backlog& backlog_;
  absl::btree_map<JobId, std::shared_ptr<Claim>> by_member_;
  // These three identify each claim by its first member.
  absl::flat_hash_map<const Lane*, absl::btree_set<JobId>> by_lane_;
  absl::btree_set<JobId> to_check_;
  absl::btree_set<JobId> awaiting_quota_;
};

}  // namespace berth::scheduler
