#include "scheduler/publisher.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

ShareKey KeyOf(const ShareNode& share) {
  return {share.pool->name, share.queue != nullptr ? share.queue->settings->name() : "", share.kind,
          share.user};
}

Withheld WithheldOn(const NodeState& node) {
  Withheld withheld{.node = node.id(),
                    .free = node.Free(),
                    .unreserved = node.Unreserved(),
                    .after_evictions = node.AfterEvictions(/*with_reserved=*/true),
                    .has_grants = node.grants > 0};
  if (node.reserved != nullptr) withheld.reservation = *node.reserved;
  for (const NodeState* sibling : node.Siblings()) {
    if (sibling->grants > 0) withheld.cause = v1::REASON_GRANTED;
    if (sibling->claims > 0) {
      withheld.cause = v1::REASON_CLAIMED;
      withheld.for_job = std::ranges::find(sibling->tenancies, false, &Tenancy::HoldsNow)->id;
    }
    if (sibling != &node && sibling->reserved != nullptr) {
      withheld.cause = v1::REASON_RESERVED;
      withheld.for_job = sibling->reserved->job;
    }
  }
  for (const Tenancy& tenancy : node.tenancies) {
    if (tenancy.kind == Tenancy::Kind::kGrant) withheld.granted.Add(tenancy.Size());
    if (!tenancy.HoldsNow()) withheld.claimants.push_back(tenancy.id);
  }
  return withheld;
}

PoolSnapshot SnapshotOf(Pool& pool) {
  PoolSnapshot snapshot{.name = pool.name,
                        .capacity = pool.capacity,
                        .gpu_demand = pool.indexes.packer().demand(),
                        .nodes_unreserved = pool.nodes_unreserved,
                        .deferred_preemptions = pool.deferred_preemptions};
  for (const auto& reservation : pool.reservations) {
    auto& copy = snapshot.reservations.emplace_back(
        PoolSnapshot::Reservation{static_cast<const ReservationInfo&>(*reservation),
                                  reservation->account->queue->settings->name()});
    std::ranges::transform(reservation->nodes, std::back_inserter(copy.nodes), &NodeState::id);
  }
  return snapshot;
}

}  // namespace

void SnapshotPublisher::NotePass(const Pool& pool, Now now) {
  if (!std::exchange(in_round_, true)) {
    round_ = {round_.number + 1, now.wall};
    round_start_ = now.steady;
    timing_ = true;
    in_this_round_.clear();
  }
  latest_.resize(std::max(latest_.size(), pool.index + 1));
  latest_[pool.index] = round_;
}

void SnapshotPublisher::SetTime(Now now) {
  snapshot_.time = now.wall;
  if (!timing_) return;
  round_.duration = now.steady - round_start_;
  for (RoundStats& latest : latest_) {
    if (latest.number == round_.number) latest.duration = round_.duration;
  }
  for (Entry* entry : in_this_round_) StatsOf(*entry).duration = round_.duration;
  timing_ = in_round_;
  if (timing_) return;
  RoundTimes& times = snapshot_.round_times;
  size_t bucket = 0;
  for (Duration bound = RoundTimes::kFirstBound;
       round_.duration > bound && bucket + 1 < times.counts.size(); bound *= 2)
    ++bucket;
  ++times.counts.at(bucket);
  times.sum += round_.duration;
}

RoundStats& SnapshotPublisher::StatsOf(Entry& entry) {
  Activity& activity = entry.activity;
  if (activity.active.number != round_.number) {
    if (activity.active.placed > 0) activity.placing = activity.active;
    activity.active = round_;
    in_this_round_.push_back(&entry);
  }
  if (!std::exchange(entry.changed, true)) changed_.push_back(&entry);
  return activity.active;
}

template <class Update>
RoundStats& SnapshotPublisher::UpdateStats(const ShareNode& account, const NodeState& node,
                                           Update update) {
  const auto note = [&](Scope scope, const std::string& name) -> Entry& {
    std::unique_ptr<Entry>& entry = entries_.at(static_cast<size_t>(scope))[name];
    if (entry == nullptr) entry = std::make_unique<Entry>(Entry{{scope, name}});
    update(StatsOf(*entry));
    return *entry;
  };
  const std::string& queue = account.queue->settings->name();
  const std::string& executor = node.spec().executor();
  note(Scope::kPool, node.pool->name);
  note(Scope::kQueue, queue);
  std::unique_ptr<Entry>& both = note(Scope::kExecutor, executor).queues[queue];
  if (both == nullptr) {
    both =
        std::make_unique<Entry>(Entry{{Scope::kQueueOnExecutor, QueueOnExecutor(executor, queue)}});
  }
  RoundStats& stats = StatsOf(*both);
  update(stats);
  return stats;
}

void SnapshotPublisher::NoteStart(const ShareNode& account, const Assignment& assignment,
                                  int32_t urgency, JobId job) {
  const Resources size = SizeOf({&assignment, 1});
  RoundStats& own = UpdateStats(account, *assignment.node, [&](RoundStats& stats) {
    ++stats.placed;
    stats.placed_resources.Add(size);
  });
  if (own.first_placed.number == 0) own.first_placed = job;
  auto& parts = own.placed_by_urgency;
  auto part = std::ranges::find(parts, urgency, &std::pair<int32_t, Resources>::first);
  if (part == parts.end()) part = parts.insert(part, {urgency, {}});
  part->second.Add(size);
}

void SnapshotPublisher::NoteEviction(const NodeState& node, const Tenancy& tenancy) {
  RoundStats& own = UpdateStats(*tenancy.account, node, [&](RoundStats& stats) {
    ++stats.preempted;
    stats.preempted_resources.Add(tenancy.Size());
  });
  if (own.preempted == 1) own.first_preempted = tenancy.id;
}

void SnapshotPublisher::ForgetQueue(const QueueState& queue) {
  Publish(snapshot_.has_demands);
  const auto forget = [&](const ShareNode* share, const auto& self) -> void {
    snapshot_.shares.Erase(KeyOf(*share));
    for (const auto& child : share->children) self(child.get(), self);
    for (const auto& total : share->totals) self(total.get(), self);
  };
  for (const ShareNode* share : queue.shares) {
    if (share != nullptr) forget(share, forget);
  }
  const auto drop = [&](StringMap<std::unique_ptr<Entry>>& entries) {
    const auto entry = entries.extract(queue.settings->name());
    if (!entry) return;
    snapshot_.activity.Erase(entry.mapped()->key);
    std::erase(in_this_round_, entry.mapped().get());
  };
  drop(entries_.at(static_cast<size_t>(Scope::kQueue)));
  for (auto& [name, executor] : entries_.at(static_cast<size_t>(Scope::kExecutor)))
    drop(executor->queues);
}

void SnapshotPublisher::PublishPool(Pool& pool) {
  if (std::exchange(pool.changed, false)) {
    snapshot_.pools.Set(pool.name, std::make_shared<const PoolSnapshot>(SnapshotOf(pool)));
  }
  if (pool.index < latest_.size() && latest_[pool.index].number != 0) {
    snapshot_.latest_rounds.Set(pool.name, std::exchange(latest_[pool.index], {}));
  }
  for (ShareNode* share : pool.changed_shares) {
    share->unpublished = false;
    auto status = std::make_shared<const ShareStatus>(
        ShareStatus{static_cast<const ShareUsage&>(*share), KeyOf(*share)});
    snapshot_.shares.Set(status->key, status);
  }
  pool.changed_shares.clear();
  for (const NodeId id : std::exchange(pool.changed_nodes, {})) {
    NodeState& node = cluster_.node(id);
    node.published = node.narrowed != nullptr || node.grants > 0;
    if (node.published) {
      snapshot_.withheld.Set(id, std::make_shared<const Withheld>(WithheldOn(node)));
    } else {
      snapshot_.withheld.Erase(id);
    }
  }
}

const SchedulerSnapshot& SnapshotPublisher::Publish(bool has_demands) {
  snapshot_.has_demands = has_demands;
  for (auto& [name, pool] : cluster_.pools()) PublishPool(pool);
  for (Entry* entry : changed_) {
    entry->changed = false;
    Activity& activity = entry->activity;
    if (activity.active.placed > 0) activity.placing = activity.active;
    snapshot_.activity.Set(entry->key, std::make_shared<const Activity>(activity));
  }
  changed_.clear();
  return snapshot_;
}

}  // namespace berth::scheduler
