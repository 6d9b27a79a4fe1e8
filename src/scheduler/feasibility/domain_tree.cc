#include "scheduler/feasibility/domain_tree.h"

#include <tuple>

namespace berth {
namespace {

// One node's way down the tree.
struct DomainPath {
  // The first tier in which the two nodes are apart.
  size_t PartsFrom(const DomainPath& other) const {
    if (node->pool != other.node->pool || uniform != other.uniform) return 0;
    const size_t shared = std::ranges::mismatch(values, other.values).in1 - values.begin();
    return 1 + shared;
  }

  std::string NameIn(size_t tier) const {
    if (tier > values.size()) return "node " + node->name;
    return fmt::to_string(fmt::join(values.begin(), values.begin() + tier, "/"));
  }

  const Node::Description* node = nullptr;
  std::string_view uniform;
  // For each level, down to the narrowest whose label the node has.
  absl::InlinedVector<std::string_view, 4> values;
};

std::vector<DomainPath> SortedPaths(std::span<const Node::Description* const> nodes,
                                    const std::string& uniform_label,
                                    std::span<const std::string> levels) {
  std::vector<DomainPath> paths;
  paths.reserve(nodes.size());
  for (const Node::Description* node : nodes) {
    const v1::NodeSpec& spec = node->record.spec();
    const auto uniform = uniform_label.empty() ? std::string_view() : LabelOf(spec, uniform_label);
    if (!uniform) continue;
    DomainPath& path = paths.emplace_back(DomainPath{node, *uniform});
    for (size_t at = 0; at < levels.size(); ++at) {
      const auto value = LabelOf(spec, levels[at]);
      if (!value) continue;
      path.values.resize(at, "-");
      path.values.push_back(*value);
    }
  }
  std::ranges::sort(paths, [](const DomainPath& a, const DomainPath& b) {
    return std::forward_as_tuple(a.node->pool, a.uniform, a.values, a.node->record.id()) <
           std::forward_as_tuple(b.node->pool, b.uniform, b.values, b.node->record.id());
  });
  return paths;
}

}  // namespace

DomainTree::DomainTree(std::span<const Node::Description* const> nodes,
                       const std::string& uniform_label, std::vector<std::string> levels)
    : levels_(std::move(levels)), tiers_(node_tier() + 1), names_(node_tier()) {
  const std::vector<DomainPath> paths = SortedPaths(nodes, uniform_label, levels_);
  nodes_.reserve(paths.size());
  for (uint32_t place = 0; place < paths.size(); ++place) {
    const DomainPath& path = paths[place];
    nodes_.push_back(path.node->record.id());
    places_[nodes_.back()] = place;
    for (size_t tier = place == 0 ? 0 : path.PartsFrom(paths[place - 1]); tier < tiers_.size();
         ++tier) {
      tiers_[tier].push_back({.first = place});
      if (tier < names_.size()) names_[tier].push_back(path.NameIn(tier));
    }
    for (std::vector<Domain>& domains : tiers_) domains.back().end = place + 1;
  }
}

std::span<const DomainTree::Domain> DomainTree::DomainsWithin(size_t tier, Domain wider) const {
  return {std::ranges::lower_bound(tiers_[tier], wider.first, {}, &Domain::first),
          std::ranges::lower_bound(tiers_[tier], wider.end, {}, &Domain::first)};
}

size_t DomainTree::IndexOf(size_t tier, uint32_t place) const {
  return std::ranges::upper_bound(tiers_[tier], place, {}, &Domain::end) - tiers_[tier].begin();
}

std::optional<DomainRoom::Choice> DomainRoom::Choose(int64_t members,
                                                     std::span<const size_t> tiers) const {
  const auto holds_all = [&](Domain domain) { return RoomIn(domain) >= members; };
  if (std::ranges::none_of(tree_.DomainsOf(0), holds_all)) return std::nullopt;
  return ChooseWithin({0, static_cast<uint32_t>(tree_.nodes().size())}, members, tiers);
}

DomainRoom::Choice DomainRoom::ChooseWithin(Domain wider, int64_t members,
                                            std::span<const size_t> tiers) const {
  Choice choice;
  choice.reserve(tiers.size());
  for (size_t at = 0; at < tiers.size(); ++at)
    choice.push_back(
        Fewest(at == 0 ? DomainList{wider} : choice.back(), members, tiers.subspan(at)));
  return choice;
}

// The fewest domains of the first tier that hold the members. `wider` must hold them.
DomainRoom::DomainList DomainRoom::Fewest(const DomainList& wider, int64_t members,
                                          std::span<const size_t> tiers) const {
  absl::InlinedVector<Domain, 64> open;
  int64_t most = 0;
  for (const Domain parent : wider) {
    for (const Domain domain : tree_.DomainsWithin(tiers.front(), parent)) {
      if (RoomIn(domain) > 0) open.push_back(domain);
      most = std::max(most, RoomIn(domain));
    }
  }

  DomainList taken;
  if (most < members) {
    std::ranges::sort(open, {}, [&](Domain one) { return std::pair(-RoomIn(one), one.first); });
    while (RoomIn(open[taken.size()]) < members) {
      taken.push_back(open[taken.size()]);
      members -= RoomIn(taken.back());
    }
  }
  Domain last;
  Cost least;
  for (const Domain domain : std::span(open).subspan(taken.size())) {
    if (RoomIn(domain) < members) continue;
    Cost cost = CostOf(domain, members, tiers.subspan(1));
    if (!least.empty() && !(cost < least)) continue;
    last = domain;
    least = std::move(cost);
  }
  taken.push_back(last);
  std::ranges::sort(taken);
  return taken;
}

// The number of subdomains in each narrower tier, and then the room in each domain that holds all
// members, from the tightest up.
DomainRoom::Cost DomainRoom::CostOf(Domain domain, int64_t members,
                                    std::span<const size_t> narrower) const {
  const Choice choice = ChooseWithin(domain, members, narrower);
  Cost cost;
  cost.reserve(2 * choice.size() + 1);
  for (const DomainList& domains : choice) cost.push_back(std::ssize(domains));
  for (size_t at = choice.size(); at-- > 0;) {
    if (choice[at].size() == 1) cost.push_back(RoomIn(choice[at].front()));
  }
  cost.push_back(RoomIn(domain));
  return cost;
}

}  // namespace berth
