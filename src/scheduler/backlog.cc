#include "scheduler/backlog.h"

#include <algorithm>

#include "scheduler/quotas.h"

namespace berth::scheduler {
namespace {

constexpr int64_t kMostExtraMemory = int64_t{1} << 55;

Share& AccountOf(const Lane& lane, const Prospect& prospect) {
  return Accounts::AccountOf(*lane.party, *prospect.pool);
}

void List(Lane& lane, Prospect& prospect) {
  Share& account = AccountOf(lane, prospect);
  const bool timed = lane.known->shape.time_limit > Duration();
  if (timed && account.by_length.empty()) {
    for (const auto& [turn, other] : account.by_age) {
      account.by_length.emplace(TurnOf(*other.lane, /*by_length=*/true), other);
    }
    account.resume = Turn::First();
  }
  const bool by_length = timed || !account.by_length.empty();
  const Turn turn = TurnOf(lane, by_length);
  account.by_age.emplace(TurnOf(lane, /*by_length=*/false), Waiting{&lane, &prospect});
  if (by_length) account.by_length.emplace(turn, Waiting{&lane, &prospect});
  account.resume = std::min(account.resume, turn);
}

void Unlist(const Lane& lane, const Prospect& prospect) {
  Share& account = AccountOf(lane, prospect);
  account.by_age.erase(TurnOf(lane, /*by_length=*/false));
  if (!account.by_length.empty()) account.by_length.erase(TurnOf(lane, /*by_length=*/true));
}

struct MemoryRange {
  int64_t least = INT64_MAX;
  int64_t most = 0;
};

// What a member gets on these nodes; nothing if none could hold it.
std::optional<MemoryRange> MemoryOn(const Requirements& needs, const NodeFilter::Nodes& nodes) {
  MemoryRange range;
  for (const auto& [size, count] : nodes.sizes) {
    if (needs.Shortage(size, Resources())) continue;
    range = {std::min(range.least, needs.MemoryOn(size)),
             std::max(range.most, needs.MemoryOn(size))};
    if (needs.resources.memory_bytes > 0) break;
  }
  return range.least <= range.most ? std::optional(range) : std::nullopt;
}

std::unique_ptr<Prospect> ProspectIn(Pool& pool, KnownShape& known) {
  if (!known.shape.floating.FitsIn(pool.floating)) return nullptr;
  auto prospect = std::make_unique<Prospect>();
  prospect->shape = &known.shape;
  prospect->least = prospect->most = known.shape.total;
  prospect->known = &known;
  prospect->pool = &pool;
  for (size_t at = 0; at < known.filters.size(); ++at) {
    const auto& [needs, count] = known.shape.parts[at];
    NodeFilter& filter = *known.filters[at];
    const auto nodes = filter.pools().find(pool.name);
    if (nodes == filter.pools().end()) return nullptr;
    // All of a node may be reserved, and still be offered.
    const auto memory = known.shape.takes_offers ? MemoryRange{needs->resources.memory_bytes,
                                                               needs->resources.memory_bytes}
                                                 : MemoryOn(*needs, nodes->second);
    if (!memory) return nullptr;
    // Capped, because a gang may name far more members than such nodes could hold.
    const auto extra = [named = needs->resources.memory_bytes, members = count](int64_t each) {
      return std::min(each - named, kMostExtraMemory / members) * members;
    };
    prospect->least.memory_bytes += extra(memory->least);
    prospect->most.memory_bytes += extra(memory->most);
    prospect->parts.push_back({needs.get(), count, &filter, &nodes->second, memory->least});
  }
  return prospect;
}

uint64_t VersionOf(const KnownShape& known) {
  uint64_t version = 0;
  for (const auto& filter : known.filters) version += filter->version();
  return version;
}

}  // namespace

Turn TurnOf(const Lane& lane, bool by_length) {
  const Shape& shape = lane.known->shape;
  const Rank& first = *lane.ranks.begin();
  const Duration length = shape.time_limit > Duration() ? shape.time_limit : Duration::max();
  return {shape.lead().urgency, first.priority, by_length ? length : Duration(), first.id()};
}

Lane& Backlog::LaneFor(const Template& shared) {
  const auto known = shapes_.find(shared.needs->key);
  if (known == shapes_.end()) return LaneFor(shared, Shape::Of(shared.needs), shared.needs->key);
  return LaneFor(shared, known->second->shape, known->first);
}

Lane& Backlog::LaneFor(const Template& shared, const Shape& shape, const std::string& key,
                       std::unique_ptr<Wishes> wishes) {
  std::unique_ptr<KnownShape>& known = shapes_[key];
  if (known == nullptr) {
    known = std::make_unique<KnownShape>();
    known->shape = shape;
    known->wishes = std::move(wishes);
    known->key = key;
    for (const Shape::Part& part : shape.parts) {
      known->filters.push_back(cluster_.filters().For(part.needs));
    }
    FindPools(*known);
  }
  Party& party = cluster_.accounts().PartyOf(shared);
  std::unique_ptr<Lane>& lane = known->lanes[party.id];
  if (lane == nullptr) lane = std::make_unique<Lane>(Lane{.known = known.get(), .party = &party});
  return *lane;
}

void Backlog::Add(Lane& lane, Rank rank, int64_t count) {
  const bool is_first = lane.ranks.empty() || rank < *lane.ranks.begin();
  if (is_first && !lane.ranks.empty()) {
    for (const auto& prospect : lane.known->prospects) Unlist(lane, *prospect);
  }
  lane.ranks.insert(lane.ranks.end(), rank);
  lane.count += count;
  for (const auto& prospect : lane.known->prospects) {
    if (is_first) List(lane, *prospect);
    AddWanted(AccountOf(lane, *prospect), lane.known->shape, count);
    prospect->pool->Disturb();
  }
}

void Backlog::Remove(Lane& lane, Rank rank, int64_t count) {
  lane.count -= count;
  const bool leaves = lane.known->wishes == nullptr || lane.count == 0;
  const bool was_first = leaves && lane.ranks.begin()->id() == rank.id();
  for (const auto& prospect : lane.known->prospects) {
    Share& account = AccountOf(lane, *prospect);
    if (was_first) Unlist(lane, *prospect);
    LetGo(account, rank.id());
    AddWanted(account, lane.known->shape, -count);
    prospect->pool->Disturb();
  }
  if (leaves) lane.ranks.erase(rank);
  if (was_first && !lane.ranks.empty()) {
    for (const auto& prospect : lane.known->prospects) List(lane, *prospect);
  }
  NoteIfUnused(lane);
}

void Backlog::LetGo(Share& account, JobId id) {
  if (account.reservation != nullptr && account.reservation->turn.id == id) {
    cluster_.Release(*account.reservation);
  }
  if (account.keeping == id) ReleaseKept(account);
  if (account.blocked == id) account.blocked = {};
}

void Backlog::Unpin(Lane& lane) {
  --lane.pins;
  NoteIfUnused(lane);
}

void Backlog::NoteIfUnused(Lane& lane) {
  if (lane.ranks.empty() && !std::exchange(lane.to_sweep, true)) unused_.push_back(&lane);
}

void Backlog::Sweep() {
  for (Lane* lane : unused_) {
    lane->to_sweep = false;
    if (!lane->ranks.empty() || lane->pins > 0) continue;
    KnownShape& known = *lane->known;
    known.lanes.erase(lane->party->id);
    if (!known.lanes.empty()) continue;
    for (const auto& prospect : known.prospects) prospect->pool->prospects.Remove(*prospect);
    shapes_.erase(shapes_.find(known.key));
  }
  unused_.clear();
}

void Backlog::FindPools(KnownShape& known) {
  known.filters_version = VersionOf(known);
  for (auto& [name, pool] : cluster_.pools()) {
    auto prospect = ProspectIn(pool, known);
    if (prospect == nullptr) continue;
    pool.prospects.Add(*prospect);
    known.prospects.push_back(std::move(prospect));
  }
}

void Backlog::Reassign() {
  std::vector<KnownShape*> stale;
  for (const auto& [key, known] : shapes_) {
    if (known->filters_version != VersionOf(*known)) stale.push_back(known.get());
  }
  std::ranges::sort(stale, {}, &KnownShape::key);
  for (KnownShape* known : stale) {
    const auto for_each_account = [&](auto visit) {
      for (const auto& [party, lane] : known->lanes) {
        if (lane->ranks.empty()) continue;
        for (const auto& prospect : known->prospects) {
          visit(*lane, *prospect, AccountOf(*lane, *prospect));
        }
      }
    };
    for_each_account([&](Lane& lane, Prospect& prospect, Share& account) {
      Unlist(lane, prospect);
      AddWanted(account, known->shape, -lane.count);
      if (account.reservation != nullptr && account.reservation->waiting.lane == &lane) {
        cluster_.Release(*account.reservation);
      }
    });
    for (const auto& prospect : known->prospects) prospect->pool->prospects.Remove(*prospect);
    known->prospects.clear();
    FindPools(*known);
    for_each_account([&](Lane& lane, Prospect& prospect, Share& account) {
      List(lane, prospect);
      AddWanted(account, known->shape, lane.count);
      prospect.pool->Disturb();
    });
  }
}

}  // namespace berth::scheduler
