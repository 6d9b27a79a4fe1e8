// How close together a gang's members are to be: the rules of --topology and --prefer.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/policy.h"
#include "scheduler/feasibility/domain_tree.h"
#include "scheduler/feasibility/shape.h"

namespace berth {

// The levels by which the shape is placed, the widest first. They are the server's, unless the gang
// prefers a label that is not among them: then nothing says how the two nest, and the gang's own
// labels count. Empty for a single job.
const std::vector<std::string>& LevelsFor(const Policy& policy, const Shape& shape);

// Until when a ready gang waits for its preferred domains. The wait begins when its last member is
// released. Zero if the gang does not wait at all.
Time PreferenceDeadline(const State& state, const Gang& gang);

// From `time` on, `members` further members fit on the node.
struct RoomFrom {
  Time time;
  NodeId node = 0;
  int64_t members = 0;
};

// What the best layout of a shape is on some nodes, and the search for one that is as good. Room is
// counted in members of the shape's first part. The levels of every tree must be the same.
class LayoutGoal {
 public:
  // `when_empty` is the room that the nodes have without any runs.
  LayoutGoal(const Shape& shape, const DomainRoom& when_empty);

  // The tightest layout, with every tier of the tree. If it does not meet the gang's preference but
  // another layout does, it is that one, with tier 0, the preferred tiers and the nodes. Nothing if
  // the room is too small, or if `insists` and no layout meets the preference.
  std::optional<DomainRoom::Choice> Choose(const DomainRoom& room, bool insists) const;
  // The first time at which the preference can be met. `openings` are sorted by time, and all of
  // their nodes are in the tree.
  std::optional<Time> FirstMet(const DomainTree& tree, std::span<const RoomFrom> openings) const;
  // What a gang on these nodes has got. Nodes may repeat, and those outside the tree do not count.
  v1::Layout Describe(const DomainTree& tree, std::span<const NodeId> nodes) const;

 private:
  std::optional<DomainRoom::Choice> ChoosePreferred(const DomainRoom& room) const;

  int64_t members_;
  std::vector<size_t> all_tiers_;
  std::vector<size_t> preferred_tiers_;  // With tier 0 and the nodes.
  std::vector<size_t> wanted_;           // The most domains for each of those but the nodes.
  std::vector<size_t> least_;            // For each level by itself.
};

// The room that the openings up to `time` make. The tree must have their nodes.
DomainRoom RoomBy(Time time, const DomainTree& tree, std::span<const RoomFrom> openings);

}  // namespace berth
