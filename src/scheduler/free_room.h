#pragma once

#include <absl/container/btree_set.h>

#include <optional>
#include <tuple>
#include <vector>

#include "model/state.h"

namespace berth {

// Where a job can go: the ready nodes, indexed by what they have left.
class FreeRoom {
 public:
  // A new node is not ready.
  void Update(const Node& node);
  void SetReady(NodeId id, bool ready);

  // Of the ready nodes.
  const Resources& capacity() const { return capacity_; }

  // The node with room that has the fewest CPUs left, then the least memory, then the lowest id.
  std::optional<NodeId> BestFit(const Requirements& needs) const;

  // The ready nodes that may have gained room since the last call. The pointers last until Update.
  std::vector<const Node*> TakeGrown();

 private:
  struct Slot {
    Node node;
    bool ready = false;
    bool grown = false;
  };
  using Key = std::tuple<int64_t, int64_t, NodeId>;

  static Key KeyOf(const Node& node);
  void MarkGrown(Slot& slot);

  std::vector<Slot> slots_;
  absl::btree_set<Key> by_room_;
  std::vector<NodeId> grown_;
  Resources capacity_;
};

}  // namespace berth
