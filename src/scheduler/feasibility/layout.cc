#include "scheduler/feasibility/layout.h"

#include <absl/container/btree_set.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "model/jobs/topology.h"

namespace berth {
namespace {

// Every member's run stores the layout, so its size is bounded.
constexpr int kMostNamedDomains = 8;

// How many members of the first part take as much room as all members that compete for its nodes.
int64_t InMembersOfFirstPart(const Shape& shape) {
  const Resources& unit = shape.lead().resources;
  const auto ratio = [](int64_t own, int64_t whole) {
    return whole > 0 ? static_cast<double>(own) / static_cast<double>(whole) : 0;
  };
  double members = 0;
  for (const auto& [needs, count] : shape.parts) {
    if (needs->node_key != shape.lead().node_key) continue;
    const Resources& size = needs->resources;
    const double part = std::max({ratio(size.cpu_millis, unit.cpu_millis),
                                  ratio(size.memory_bytes, unit.memory_bytes),
                                  ratio(size.gpu_millis, unit.gpu_millis)});
    members += static_cast<double>(count) * (shape.topology.max_per_node == 1 ? 1 : part);
  }
  return std::max<int64_t>(std::llround(std::ceil(std::min<double>(members, INT32_MAX))),
                           shape.parts.front().count);
}

}  // namespace

const std::vector<std::string>& LevelsFor(const Policy& policy, const Shape& shape) {
  static const std::vector<std::string> kNone;
  if (shape.members == 1) return kNone;
  const auto is_level = [&](const std::string& key) {
    return std::ranges::count(policy.topology, key) > 0;
  };
  return std::ranges::all_of(shape.topology.preferred, is_level) ? policy.topology
                                                                 : shape.topology.preferred;
}

Time PreferenceDeadline(const State& state, const Gang& gang) {
  const v1::Gang& settings = *gang.member_template->gang;
  const Duration wait = PreferWaitOf(settings);
  if (wait == Duration() || gang.unsettled < 2) return {};
  Time since;
  state.ForEachMember(gang, [&](const Job& job) {
    since = std::max({since, job.WaitsSince(), FromMicros(job.progress().released_time_us())});
  });
  return since + wait;
}

LayoutGoal::LayoutGoal(const Shape& shape, const DomainRoom& when_empty)
    : members_(InMembersOfFirstPart(shape)),
      all_tiers_(when_empty.tree().node_tier() + 1),
      preferred_tiers_{0} {
  std::iota(all_tiers_.begin(), all_tiers_.end(), 0);
  const std::vector<std::string>& levels = when_empty.tree().levels();
  least_.reserve(levels.size());
  for (size_t tier = 1; tier <= levels.size(); ++tier) {
    if (std::ranges::count(shape.topology.preferred, levels[tier - 1]) > 0)
      preferred_tiers_.push_back(tier);
    const auto alone = when_empty.Choose(members_, std::array<size_t, 2>{0, tier});
    least_.push_back(alone ? alone->back().size() : SIZE_MAX);
  }
  // The fewest zones can rule out the fewest racks, so the goal is what one layout can reach.
  wanted_.assign(preferred_tiers_.size(), SIZE_MAX);
  if (const auto best = when_empty.Choose(members_, preferred_tiers_))
    std::ranges::transform(*best, wanted_.begin(), &DomainRoom::DomainList::size);
  preferred_tiers_.push_back(all_tiers_.back());
}

std::optional<DomainRoom::Choice> LayoutGoal::ChoosePreferred(const DomainRoom& room) const {
  std::optional<DomainRoom::Choice> choice = room.Choose(members_, preferred_tiers_);
  for (size_t at = 0; choice && at < wanted_.size(); ++at) {
    if ((*choice)[at].size() > wanted_[at]) return std::nullopt;
  }
  return choice;
}

std::optional<DomainRoom::Choice> LayoutGoal::Choose(const DomainRoom& room, bool insists) const {
  std::optional<DomainRoom::Choice> tightest = room.Choose(members_, all_tiers_);
  for (size_t at = 0; tightest && at < wanted_.size(); ++at) {
    if ((*tightest)[preferred_tiers_[at]].size() <= wanted_[at]) continue;
    std::optional<DomainRoom::Choice> preferred = ChoosePreferred(room);
    if (preferred || insists) return preferred;
    break;
  }
  return tightest;
}

std::optional<Time> LayoutGoal::FirstMet(const DomainTree& tree,
                                         std::span<const RoomFrom> openings) const {
  const auto first = std::ranges::partition_point(openings, [&](const RoomFrom& opening) {
    return !Choose(RoomBy(opening.time, tree, openings), /*insists=*/true);
  });
  return first != openings.end() ? std::optional(first->time) : std::nullopt;
}

v1::Layout LayoutGoal::Describe(const DomainTree& tree, std::span<const NodeId> nodes) const {
  v1::Layout layout;
  for (size_t tier = 1; tier < tree.node_tier(); ++tier) {
    absl::btree_set<size_t> used;
    for (const NodeId node : nodes) {
      if (tree.Has(node)) used.insert(tree.IndexOf(tier, tree.PlaceOf(node)));
    }
    v1::Layout::Level& level = *layout.add_levels();
    level.set_label(tree.levels()[tier - 1]);
    level.set_domains(used.size());
    level.set_least_domains(std::min(least_[tier - 1], used.size()));
    for (auto at = used.begin(); at != used.end() && level.names_size() < kMostNamedDomains; ++at)
      level.add_names(tree.NameOf(tier, *at));
  }
  return layout;
}

DomainRoom RoomBy(Time time, const DomainTree& tree, std::span<const RoomFrom> openings) {
  absl::flat_hash_map<NodeId, int64_t> members;
  for (const RoomFrom& opening : openings) {
    if (opening.time <= time) members[opening.node] += opening.members;
  }
  return {tree, [&](NodeId node) { return members[node]; }};
}

}  // namespace berth
