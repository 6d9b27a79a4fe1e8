// Which shapes are worth trying in a pool. One that has been tried and does not fit is closed, and
// is opened again only by a node that has gained room for it.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/feasibility/shape.h"
#include "scheduler/nodes/node_indexes.h"

namespace berth::scheduler {

// How many there are of each urgency.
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
  struct Part {
    const Requirements* needs = nullptr;
    int64_t count = 1;
    NodeFilter* filter = nullptr;
    const NodeFilter::Nodes* admitted = nullptr;
    int64_t least_memory = 0;  // That a member needs on any of them.
  };

  bool may_fit = false;
  size_t slot = 0;
  // If it is open because of growth: no node that had not grown after so many growths had room.
  std::optional<uint64_t> failed_at;
  absl::InlinedVector<Part, 1> parts;
  const Shape* shape = nullptr;
  // The shape's total, with the least and the most memory that members that name none can get.
  Resources least;
  Resources most;
  ShapeState* known = nullptr;
  Pool* pool = nullptr;

  // Whether the usable nodes could hold it when empty, as of this layout of the pool.
  bool fits_when_empty = false;
  uint64_t fits_when_empty_in = 0;
  size_t next_node = 0;  // Where the search for an offer goes on.
};

class FitCache {
 public:
  std::span<PoolShape* const> open() const { return std::span(all_).first(open_count_); }
  int32_t most_urgent_open() const { return open_urgencies_.most(); }

  // It starts open.
  void Add(PoolShape& pool_shape);
  void Remove(PoolShape& pool_shape);
  void Close(PoolShape& pool_shape);

  // Opens those that one of the nodes may have room for, or all if the nodes are not known. They
  // have grown after `freed_count`. Says whether it opened any.
  bool Reopen(std::optional<std::span<NodeState* const>> freed, uint64_t freed_count);
  // For all nodes, because limits may have risen.
  void ReopenOffers();
  // Closes those that were opened for a few nodes, which no longer have room for them. That is much
  // quicker than trying each.
  void CloseUnfit(const NodeIndexes& indexes);

 private:
  // Enough of a prospect to rule most nodes out, kept apart from it so that a scan reads little
  // memory.
  struct Summary {
    bool MayFit(const NodeState& node) const;

    int64_t cpu_millis = INT64_MAX;  // The least of any member.
    int64_t memory_bytes = INT64_MAX;
    int32_t gpu_millis = INT32_MAX;
    int32_t urgency = 0;
    const NodeFilter* filter = nullptr;  // Null if members differ.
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
