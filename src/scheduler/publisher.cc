#include "scheduler/publisher.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

Standing::Key KeyOf(const Share& share) {
  return {share.pool->name, share.queue != nullptr ? share.queue->settings->name() : "", share.kind,
          share.user};
}

Narrowing NarrowingOf(const Site& site) {
  Narrowing narrowing{
      .node = site.id(), .free = site.Free(), .open = site.Open(), .has_grants = site.grants > 0};
  for (const Site* sibling : site.Siblings()) {
    if (sibling->grants > 0) narrowing.cause = Narrowing::Cause::kGrant;
    if (sibling->claims > 0) narrowing.cause = Narrowing::Cause::kClaim;
    if (sibling != &site && sibling->hold != nullptr)
      narrowing.cause = Narrowing::Cause::kReservation;
  }
  for (const Occupant& occupant : site.occupants) {
    if (occupant.kind == Occupant::Kind::kGrant) narrowing.granted.Add(occupant.Size());
    if (!occupant.HoldsNow()) narrowing.claimants.push_back(occupant.id);
  }
  return narrowing;
}

PoolOutlook OutlookOf(const Pool& pool) {
  PoolOutlook outlook{pool.name, pool.capacity};
  for (const auto& reservation : pool.reservations) {
    auto& reserved = outlook.reservations.emplace_back(
        PoolOutlook::Reserved{reservation->turn.id,
                              reservation->account->queue->settings->name(),
                              {},
                              reservation->time});
    std::ranges::transform(reservation->sites, std::back_inserter(reserved.nodes), &Site::id);
  }
  return outlook;
}

}  // namespace

void Publisher::NotePass(const Pool& pool, Now now) {
  if (!std::exchange(in_round_, true)) {
    round_ = {round_.number + 1, now.wall};
    round_start_ = now.steady;
    timing_ = true;
    in_this_round_.clear();
  }
  latest_.resize(std::max(latest_.size(), pool.index + 1));
  latest_[pool.index] = round_;
}

void Publisher::SetTime(SteadyTime now) {
  if (!timing_) return;
  round_.duration = now - round_start_;
  for (RoundTally& latest : latest_) {
    if (latest.number == round_.number) latest.duration = round_.duration;
  }
  for (Entry* entry : in_this_round_) TallyOf(*entry).duration = round_.duration;
  timing_ = in_round_;
  if (timing_) return;
  RoundTimes& times = outlook_.round_times;
  size_t bucket = 0;
  for (Duration bound = RoundTimes::kFirstBound;
       round_.duration > bound && bucket + 1 < times.counts.size(); bound *= 2)
    ++bucket;
  ++times.counts.at(bucket);
  times.sum += round_.duration;
}

RoundTally& Publisher::TallyOf(Entry& entry) {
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
RoundTally& Publisher::Note(const Share& account, const Site& site, Update update) {
  const auto note = [&](Scope scope, const std::string& name) -> Entry& {
    std::unique_ptr<Entry>& entry = entries_.at(static_cast<size_t>(scope))[name];
    if (entry == nullptr) entry = std::make_unique<Entry>(Entry{{scope, name}});
    update(TallyOf(*entry));
    return *entry;
  };
  const std::string& queue = account.queue->settings->name();
  const std::string& executor = site.spec().executor();
  note(Scope::kPool, site.pool->name);
  note(Scope::kQueue, queue);
  std::unique_ptr<Entry>& both = note(Scope::kExecutor, executor).queues[queue];
  if (both == nullptr) {
    both =
        std::make_unique<Entry>(Entry{{Scope::kQueueOnExecutor, QueueOnExecutor(executor, queue)}});
  }
  RoundTally& tally = TallyOf(*both);
  update(tally);
  return tally;
}

void Publisher::NoteStart(const Share& account, const Seat& seat, int32_t urgency, JobId job) {
  const Resources size = SizeOf({&seat, 1});
  RoundTally& own = Note(account, *seat.site, [&](RoundTally& tally) {
    ++tally.placed;
    tally.placed_resources.Add(size);
  });
  if (own.first_placed.number == 0) own.first_placed = job;
  auto& parts = own.placed_by_urgency;
  auto part = std::ranges::find(parts, urgency, &std::pair<int32_t, Resources>::first);
  if (part == parts.end()) part = parts.insert(part, {urgency, {}});
  part->second.Add(size);
}

void Publisher::NoteEviction(const Site& site, const Occupant& occupant) {
  RoundTally& own = Note(*occupant.account, site, [&](RoundTally& tally) {
    ++tally.preempted;
    tally.preempted_resources.Add(occupant.Size());
  });
  if (own.preempted == 1) own.first_preempted = occupant.id;
}

void Publisher::ForgetQueue(const KnownQueue& queue) {
  Publish();
  const auto forget = [&](const Share* share, const auto& self) -> void {
    outlook_.standings.Erase(KeyOf(*share));
    for (const auto& child : share->children) self(child.get(), self);
  };
  for (const Share* share : queue.shares) {
    if (share != nullptr) forget(share, forget);
  }
  const auto drop = [&](StringMap<std::unique_ptr<Entry>>& entries) {
    const auto entry = entries.extract(queue.settings->name());
    if (!entry) return;
    outlook_.activity.Erase(entry.mapped()->key);
    std::erase(in_this_round_, entry.mapped().get());
  };
  drop(entries_.at(static_cast<size_t>(Scope::kQueue)));
  for (auto& [name, executor] : entries_.at(static_cast<size_t>(Scope::kExecutor)))
    drop(executor->queues);
}

void Publisher::PublishPool(Pool& pool) {
  if (std::exchange(pool.changed, false)) {
    outlook_.pools.Set(pool.name, std::make_shared<const PoolOutlook>(OutlookOf(pool)));
  }
  if (pool.index < latest_.size() && latest_[pool.index].number != 0) {
    outlook_.latest_rounds.Set(pool.name, std::exchange(latest_[pool.index], {}));
  }
  for (Share* share : pool.changed_shares) {
    share->unpublished = false;
    auto standing = std::make_shared<const Standing>(Standing{KeyOf(*share), share->weight,
                                                              share->used, share->wanted,
                                                              share->quotas, share->rate_limited});
    outlook_.standings.Set(standing->key, standing);
  }
  pool.changed_shares.clear();
  for (const NodeId node : std::exchange(pool.changed_sites, {})) {
    Site& site = cluster_.site(node);
    site.published = site.narrowed != nullptr || site.grants > 0;
    if (site.published) {
      outlook_.narrowings.Set(node, std::make_shared<const Narrowing>(NarrowingOf(site)));
    } else {
      outlook_.narrowings.Erase(node);
    }
  }
}

const Outlook& Publisher::Publish() {
  for (auto& [name, pool] : cluster_.pools()) PublishPool(pool);
  for (Entry* entry : changed_) {
    entry->changed = false;
    Activity& activity = entry->activity;
    if (activity.active.placed > 0) activity.placing = activity.active;
    outlook_.activity.Set(entry->key, std::make_shared<const Activity>(activity));
  }
  changed_.clear();
  return outlook_;
}

}  // namespace berth::scheduler
