#include "scheduler/nodes/node_indexes.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

using Entry = std::optional<CapacityIndex::Entry>;

void Replace(CapacityIndex& index, Entry& entry, const Entry& next) {
  if (entry == next) return;
  if (entry) index.Erase(*entry);
  if (next) index.Insert(*next);
  entry = next;
}

}  // namespace

void NodeIndexes::Add(NodeState& node) {
  ++size_;
  node.freed_count = 0;
  if (node.has_gpus) packer_.Add(node);
}

void NodeIndexes::Remove(NodeState& node) {
  --size_;
  Reindex(node, {});
  if (node.has_gpus) packer_.Remove(node);
}

void NodeIndexes::Update(NodeState& node) {
  // A node that has reached its limit on pods is indexed with no CPU, so that searches skip it.
  const auto cpu_of = [](const Available& available) {
    return available.slots > 0 ? available.amounts.cpu_millis : 0;
  };
  const auto by_cpu = [&](const Available& available) {
    return CapacityIndex::Entry{cpu_of(available), available.amounts.memory_bytes, node.id()};
  };
  const auto by_gpus = [&](const Available& available) {
    return CapacityIndex::Entry{available.amounts.gpu_millis, cpu_of(available), node.id()};
  };
  NodeState::Indexed entries;
  if (node.IsUsable() && !node.is_trial_full) {
    entries.unreserved = node.has_gpus ? by_gpus(node.Unreserved()) : by_cpu(node.Unreserved());
    if (node.reserved != nullptr) entries.reserved = by_cpu(node.Free());
    if (std::ranges::any_of(node.Siblings(),
                            [](const NodeState* one) { return one->terminating > 0; })) {
      const Available later = node.AfterEvictions(/*with_reserved=*/true);
      entries.terminating = by_cpu(later);
      if (node.has_gpus) entries.terminating_with_gpus = by_gpus(later);
    }
  }
  Reindex(node, entries);
  if (node.has_gpus) packer_.Touch(node);
}

void NodeIndexes::Reindex(NodeState& node, const NodeState::Indexed& entries) {
  const auto count = [&](int sign) {
    const Entry& unreserved = node.indexed.unreserved;
    const Entry& reserved = node.indexed.reserved;
    if (!unreserved) return;
    // A node that is short of CPU for its reservation takes nothing from the others.
    const int64_t cpu =
        std::max<int64_t>(node.has_gpus ? unreserved->second : unreserved->first, 0);
    unreserved_cpu_ += sign * cpu;
    if (reserved) reserved_cpu_ += sign * (std::max(reserved->first, cpu) - cpu);
  };
  count(-1);
  Replace(node.has_gpus ? with_gpus_ : plain_, node.indexed.unreserved, entries.unreserved);
  Replace(reserved_, node.indexed.reserved, entries.reserved);
  Replace(terminating_, node.indexed.terminating, entries.terminating);
  Replace(terminating_with_gpus_, node.indexed.terminating_with_gpus,
          entries.terminating_with_gpus);
  count(1);
}

void NodeIndexes::NoteFreed(NodeState& node) {
  if (node.freed_count > freed_seen_) return;
  if (freed_.size() == 2 * kFreedKept) freed_.erase(freed_.begin(), freed_.end() - kFreedKept);
  freed_.push_back(&node);
  node.freed_count = ++freed_count_;
}

}  // namespace berth::scheduler
