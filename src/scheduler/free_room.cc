#include "scheduler/free_room.h"

namespace berth {

FreeRoom::Key FreeRoom::KeyOf(const Node& node) {
  return {node.capacity().cpu_millis - node.allocated.cpu_millis,
          node.capacity().memory_bytes - node.allocated.memory_bytes, node.id()};
}

void FreeRoom::Update(const Node& node) {
  if (node.id() >= slots_.size()) slots_.resize(node.id() + 1);
  Slot& slot = slots_[node.id()];
  if (slot.ready) {
    by_room_.erase(KeyOf(slot.node));
    by_room_.insert(KeyOf(node));
    const bool described_anew = node.described != slot.node.described;
    if (described_anew) {
      capacity_.Add(slot.node.capacity(), -1);
      capacity_.Add(node.capacity());
    }
    if (described_anew || node.runs < slot.node.runs) MarkGrown(slot);
  }
  slot.node = node;
}

void FreeRoom::SetReady(NodeId id, bool ready) {
  Slot& slot = slots_[id];
  if (std::exchange(slot.ready, ready) == ready) return;
  capacity_.Add(slot.node.capacity(), ready ? 1 : -1);
  if (ready) {
    by_room_.insert(KeyOf(slot.node));
    MarkGrown(slot);
  } else {
    by_room_.erase(KeyOf(slot.node));
  }
}

void FreeRoom::MarkGrown(Slot& slot) {
  if (!std::exchange(slot.grown, true)) grown_.push_back(slot.node.id());
}

std::optional<NodeId> FreeRoom::BestFit(const Requirements& needs) const {
  const int64_t least_memory = needs.resources.memory_bytes;
  auto at = by_room_.lower_bound({needs.resources.cpu_millis, least_memory, 0});
  while (at != by_room_.end()) {
    const auto [cpu, memory, id] = *at;
    if (memory < least_memory) {
      at = by_room_.lower_bound({cpu, least_memory, 0});
    } else if (slots_[id].node.HasRoomFor(needs)) {
      return id;
    } else {
      ++at;
    }
  }
  return std::nullopt;
}

std::vector<const Node*> FreeRoom::TakeGrown() {
  std::vector<const Node*> nodes;
  for (const NodeId id : grown_) {
    slots_[id].grown = false;
    if (slots_[id].ready) nodes.push_back(&slots_[id].node);
  }
  grown_.clear();
  return nodes;
}

}  // namespace berth
