// Describes lanes and nodes as FitVectors, and keeps the rooms of one pool's nodes.
#pragma once

#include <optional>

#include "scheduler/backlog/fit_vector.h"
#include "scheduler/backlog/pool_shape.h"

namespace berth::scheduler {

class Cluster;

// The least that any member of the shape needs of a node.
FitVector NeedOf(const PoolShape& pool_shape, const Prediction& prediction);

// The rooms that it gives may be larger than the nodes' are now, but never smaller. It makes them
// exact again only when that is cheaper than the tries that they have wasted.
class RoomCache {
 public:
  // The rooms of the nodes that have been freed since NodeIndexes::freed_count had this value, or
  // without a value those of all nodes. The reference is valid until the next call.
  const Rooms& Since(std::optional<uint64_t> freed_count, const Cluster& cluster, const Pool& pool,
                     Time now);
  // Call these when a job has taken resources, and when a lane that was within the last result has
  // not fitted.
  void NoteTaken() { freed_.is_loose = all_.is_loose = true; }
  void NoteWastedTry() {
    Entry& entry = gave_all_ ? all_ : freed_;
    entry.is_loose = true;  // A reservation or a cordon may have taken the room.
    ++entry.wasted_tries;
  }

 private:
  struct Entry {
    bool IsWorthRebuilding(size_t nodes) const;

    Rooms rooms;
    std::optional<uint64_t> through;  // The freed_count up to which it has taken in nodes.
    bool is_loose = false;
    size_t wasted_tries = 0;
  };

  Entry freed_;
  uint64_t freed_from_ = 0;
  Entry all_;
  bool gave_all_ = false;
};

}  // namespace berth::scheduler
