#include "scheduler/fairshare/past_shares.h"

#include <absl/container/flat_hash_map.h>

namespace berth::scheduler {
namespace {

// With the default half-life, that is one every 5 minutes.
constexpr int kRefreshesPerHalfLife = 2016;
constexpr Duration kShortestRefreshInterval = std::chrono::seconds(1);

using UseByAccount = absl::flat_hash_map<const ShareNode*, AverageUse>;

// Returns the total of `share` and all below it.
AverageUse SetPast(ShareNode& share, const UseByAccount& by_account) {
  const auto own = by_account.find(&share);
  AverageUse total = own != by_account.end() ? own->second : AverageUse();
  for (const auto& child : share.children) total.Add(SetPast(*child, by_account));
  if (const Resources past = total.Rounded(); std::exchange(share.past, past) != past)
    MarkChanged(share);
  return total;
}

}  // namespace

std::optional<Time> RefreshPastUse(const State& state, Cluster& cluster, Pool& pool, Time now) {
  if (cluster.policy().usage_half_life == Duration()) return std::nullopt;
  const Duration half_life = state.past_use.half_life();
  const Duration interval = std::max(half_life / kRefreshesPerHalfLife, kShortestRefreshInterval);
  if (pool.past_use_at && now < *pool.past_use_at + interval) return *pool.past_use_at + interval;
  pool.past_use_at = now;

  UseByAccount by_account;
  state.past_use.ForEach(now, [&](const PastUse::Key& key, const AverageUse& average) {
    if (key.pool != pool.name) return;
    by_account[&Tenants::AccountOf(cluster.tenants().TenantOf(key.queue, key.user), pool)].Add(
        average);
  });
  for (const auto& node : cluster.nodes()) {
    if (node->pool != &pool) continue;
    for (const Tenancy& run : node->tenancies) {
      if (run.kind == Tenancy::Kind::kRun || run.kind == Tenancy::Kind::kTerminating)
        by_account[run.account].Add(AverageUse::Of(run.Size(), now - run.since, half_life));
    }
  }
  SetPast(pool.root, by_account);
  // The order may have changed, and with it who may preempt whom.
  ++pool.changes;
  return now + interval;
}

}  // namespace berth::scheduler
