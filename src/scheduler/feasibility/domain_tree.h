// Nodes grouped by nested labels, such as racks within zones, and the choice of few such domains.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <compare>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/state.h"

namespace berth {

// It puts the nodes in an order in which every domain is a range of places. The tiers of the tree
// are, from the widest down:
//
//   0        what a gang has to stay within: a pool's nodes with one value of the uniform label
//   1 to N   the N levels
//   N + 1    single nodes
//
// A domain is identified by its whole path, so rack 1 of zone a is not rack 1 of zone b. A node
// that has neither a level's label nor that of a narrower level is a domain of its own there.
class DomainTree {
 public:
  struct Domain {
    auto operator<=>(const Domain&) const = default;

    uint32_t first = 0;
    uint32_t end = 0;
  };

  // `levels` are keys of labels, the widest first. Nodes without `uniform_label` are left out,
  // unless that is empty. The tree keeps no reference to its arguments.
  DomainTree(std::span<const Node::Description* const> nodes, const std::string& uniform_label,
             std::vector<std::string> levels);

  const std::vector<std::string>& levels() const { return levels_; }
  size_t node_tier() const { return levels_.size() + 1; }
  // By place.
  const std::vector<NodeId>& nodes() const { return nodes_; }
  bool Has(NodeId node) const { return places_.contains(node); }
  // The node must be in the tree.
  uint32_t PlaceOf(NodeId node) const { return places_.at(node); }

  // In the order of their places.
  std::span<const Domain> DomainsOf(size_t tier) const { return tiers_[tier]; }
  std::span<const Domain> DomainsWithin(size_t tier, Domain wider) const;
  // An index into DomainsOf(tier).
  size_t IndexOf(size_t tier, uint32_t place) const;
  // For a level's tier: the values of the path, such as "east/r03". A node that is a domain of its
  // own is "node NAME".
  const std::string& NameOf(size_t tier, size_t index) const { return names_[tier][index]; }

 private:
  std::vector<std::string> levels_;
  std::vector<NodeId> nodes_;
  absl::flat_hash_map<NodeId, uint32_t> places_;
  std::vector<std::vector<Domain>> tiers_;
  std::vector<std::vector<std::string>> names_;
};

// How many members each node of a tree has room for, and where so many are closest together. The
// tree must outlive it.
class DomainRoom {
 public:
  using Domain = DomainTree::Domain;
  using DomainList = std::vector<Domain>;
  // For each tier that was asked for, the domains that the members use, in the order of places.
  using Choice = absl::InlinedVector<DomainList, 4>;

  // `members_on(NodeId)` is called once for each node.
  template <class MembersOn>
  DomainRoom(const DomainTree& tree, MembersOn members_on) : tree_(tree) {
    before_.reserve(tree.nodes().size() + 1);
    before_.push_back(0);
    for (const NodeId node : tree.nodes())
      before_.push_back(before_.back() + std::min<int64_t>(members_on(node), kMostOnNode));
  }

  const DomainTree& tree() const { return tree_; }

  // Takes the fewest domains of each of `tiers` in turn, from within those that it has taken of the
  // tier before. `tiers` ascend from 0. Of the domains that hold all members, or all that are left,
  // it takes the one where they need the fewest subdomains, and of those the fullest. That leaves
  // the empty ones to larger gangs. Nothing if no domain of tier 0 holds the members.
  std::optional<Choice> Choose(int64_t members, std::span<const size_t> tiers) const;

 private:
  // Keeps the sums from overflowing.
  static constexpr int64_t kMostOnNode = INT32_MAX;
  using Cost = absl::InlinedVector<int64_t, 8>;

  int64_t RoomIn(Domain domain) const { return before_[domain.end] - before_[domain.first]; }
  Choice ChooseWithin(Domain wider, int64_t members, std::span<const size_t> tiers) const;
  DomainList Fewest(const DomainList& wider, int64_t members, std::span<const size_t> tiers) const;
  Cost CostOf(Domain domain, int64_t members, std::span<const size_t> narrower) const;

  const DomainTree& tree_;
  std::vector<int64_t> before_;  // For each place, the room on all nodes before it.
};

}  // namespace berth
