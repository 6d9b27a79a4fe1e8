// What the parts of an explanation have in common.
#pragma once

#include <absl/container/btree_map.h>

#include <optional>
#include <string>
#include <vector>

#include "scheduler/explain/timelines.h"
#include "scheduler/fairshare/share_tree.h"

namespace berth {

// What is scheduled for a queued job: the job itself, or its whole gang.
struct SchedulingUnit {
  static SchedulingUnit Of(const State& state, const Job& job);

  Job lead;  // Of a gang, the first member that has not settled.
  Shape shape;
};

// A view, with the indexes that explanations need. Each is built when it is first used, and serves
// all further jobs. Not thread-safe. The view must outlive it.
class ExplainContext {
 public:
  explicit ExplainContext(const View& view) : view_(view) {}

  const View& view() const { return view_; }
  const State& state() const { return view_.state; }
  Timelines& timelines() { return timelines_ ? *timelines_ : timelines_.emplace(view_); }
  const ShareTree& shares() { return shares_ ? *shares_ : shares_.emplace(view_); }

  // Where the job is charged in the pool: its account, or the nearest node above if the account has
  // had no work there. Null if the scheduler does not know the pool.
  const ShareTree::Node* AccountOf(const Job& job, const std::string& pool) {
    return shares().FindNearest(ShareKey::AccountOf(state(), job, pool));
  }
  // The job's reservation. If it has one in several pools, the one that starts first. May be null.
  const PoolSnapshot::Reservation* ReservationOf(JobId id) const;
  // The nodes on which the job has claimed resources, or null.
  const std::vector<NodeId>* ClaimOf(JobId id);
  // Which reservations the unit may use if it starts now.
  ReservationAccess AccessOf(const SchedulingUnit& unit) const;

  // The short id that users know the job by. Empty for the id of a front end's demand.
  std::string NameOf(JobId id) const;

 private:
  const View& view_;
  std::optional<Timelines> timelines_;
  std::optional<ShareTree> shares_;
  std::optional<absl::btree_map<JobId, std::vector<NodeId>>> claims_;
};

}  // namespace berth
