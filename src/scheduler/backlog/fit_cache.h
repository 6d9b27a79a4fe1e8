// Remembers which shapes are worth trying in a pool. A shape is "open" while it may fit. It is
// closed when a try fails, and opened again only when a node frees enough resources for it.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/feasibility/shape.h"
#include "scheduler/nodes/node_indexes.h"

namespace berth::scheduler {

// A multiset of urgencies. Add counts one in (1) or out (-1).
class Urgencies {
 public:
  void Add(int32_t urgency, int sign) {
    const auto entry = counts_.try_emplace(urgency).first;
    entry->second += sign;
    if (entry->second == 0) counts_.erase(entry);
  }
  bool empty() const { return counts_.empty(); }
  int32_t least() const { return empty() ? INT32_MAX : counts_.begin()->first; }
  int32_t most() const { return empty() ? INT32_MIN : counts_.rbegin()->first; }

 private:
  absl::btree_map<int32_t, int64_t> counts_;
};

struct ShapeState;

// A shape in one of the pools where it could fit.
struct PoolShape {
  // A Shape::Part, with the nodes of this pool that match its constraints.
  struct Part {
    const Requirements* needs = nullptr;
    int64_t count = 1;
    NodeFilter* filter = nullptr;
    const NodeFilter::Nodes* admitted = nullptr;
    int64_t least_memory = 0;  // The least that a member would get on any of those nodes.
  };

  // Whether the shape is open, and its position in the FitCache. Only the cache sets these.
  bool may_fit = false;
  size_t slot = 0;
  // Set if the shape was reopened by freed nodes: NodeIndexes::freed_count when it was last known
  // not to fit. Only the nodes freed since then need to be searched.
  std::optional<uint64_t> failed_at;
  absl::InlinedVector<Part, 1> parts;
  const Shape* shape = nullptr;
  // Bounds on the size of the whole shape. They differ only in memory, because a member that names
  // none gets a default that depends on its node.
  Resources least;
  Resources most;
  ShapeState* shape_state = nullptr;
  Pool* pool = nullptr;

  // Caches whether the usable nodes could hold the shape if they were empty, and the
  // Pool::config_version for which that was computed.
  bool fits_when_empty = false;
  uint64_t fits_when_empty_version = 0;
  size_t next_node = 0;  // Where the next search for an offer starts.
};

// The open and closed shapes of one pool. It does not own them.
class FitCache {
 public:
  std::span<PoolShape* const> open() const { return std::span(all_).first(open_count_); }
  int32_t most_urgent_open() const { return open_urgencies_.most(); }

  // A new shape is open. It must be removed before it is destroyed.
  void Add(PoolShape& pool_shape);
  void Remove(PoolShape& pool_shape);
  void Close(PoolShape& pool_shape);

  // Opens the shapes that may fit on one of the `freed` nodes, which have been freed since
  // NodeIndexes::freed_count had the given value. Without a list, it opens all shapes. Returns
  // whether it opened any.
  bool Reopen(std::optional<std::span<NodeState* const>> freed, uint64_t freed_count);
  // Opens the shapes that take offers, for a search of all nodes. Offers are cut down to quotas, so
  // a higher quota can allow one although no node has been freed.
  void ReopenOffers();
  // Closes the shapes that were opened for a few freed nodes, if they no longer fit on any of
  // those. That is much quicker than trying each shape.
  void CloseUnfit(const NodeIndexes& indexes);

 private:
  // Enough of a PoolShape to rule out most nodes. Summaries have an array of their own, so that a
  // scan reads little memory.
  struct Summary {
    bool MayFit(const NodeState& node) const;

    int64_t cpu_millis = INT64_MAX;  // Each amount is the least that any member needs.
    int64_t memory_bytes = INT64_MAX;
    int32_t gpu_millis = INT32_MAX;
    int32_t urgency = 0;
    const NodeFilter* filter = nullptr;  // Null if the shape has several parts.
    std::optional<uint64_t> failed_at;
    bool is_gang = false;
  };

  void Open(size_t slot, std::optional<uint64_t> failed_at);
  void Close(size_t slot);
  void Swap(size_t one, size_t other);

  std::vector<PoolShape*> all_;  // The open ones first.
  std::vector<Summary> summaries_;
  std::vector<PoolShape*> of_offers_;
  size_t open_count_ = 0;
  Urgencies open_urgencies_;
};

}  // namespace berth::scheduler
