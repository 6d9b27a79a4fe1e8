// A node as the scheduler sees it: who is on it, and what is left for whom.
#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/room.h"
#include "scheduler/room_index.h"

namespace berth::scheduler {

struct Pool;
struct Reservation;
struct Share;
struct Site;

// The runs of a preemptible gang, which can only be evicted together.
struct GangRuns {
  absl::btree_map<JobId, Site*> members;
  Resources total;
};

// What sets an offer apart from other grants.
struct Offered {
  uint64_t taker = 0;
  // What it counts for in shares: of each resource, the same part of the node as it has of CPUs or
  // of memory, whichever is less. One freed CPU comes with all the idle disk, and is still one CPU.
  Resources counted;
  bool yields = false;  // It has waited too long for an answer, and any work may have its room.
};

struct Occupant {
  enum class Kind : uint8_t {
    kRun,
    kLeaving,  // A run that has been told to stop. It has its room now, but not later.
    kClaim,    // It has its room later, but not yet.
    kGrant,
  };

  const Requirements& needs() const { return *shared->needs; }
  Portion portion() const { return {needs().resources, memory_bytes}; }
  Resources Size() const;
  bool HoldsNow() const { return kind != Kind::kClaim; }
  bool HoldsLater() const { return kind != Kind::kLeaving; }
  // Time::max() if it has no time limit.
  Time End() const;

  JobId id;
  const Template* shared = nullptr;  // Its job or its grant keeps this alive.
  Share* account = nullptr;
  GangRuns* gang = nullptr;
  const Offered* offered = nullptr;
  int64_t memory_bytes = 0;
  Devices gpus = 0;
  Time since;
  Kind kind = Kind::kRun;
  bool evicted = false;    // It is preemptible, and is leaving because of that.
  bool borrower = false;   // It took reserved room, and goes when the reservation can start.
  bool sheltered = false;  // See stored::Leased.
};

// What nodes that share a machine have left together.
struct Machine {
  std::vector<Site*> sites;
  Room now;
  Room later;
};

// A reservation's part of one node.
struct Hold {
  Reservation* reservation = nullptr;
  Room room;  // It needs this much by `time`.
  // When the runs in its way will have reached their limits; Time::max() if one has none.
  Time time;
};

struct Site {
  NodeId id() const { return node; }
  const v1::NodeSpec& spec() const { return described->record.spec(); }
  const Resources& capacity() const { return described->capacity; }
  Portion PortionOf(const Requirements& needs) const {
    return {needs.resources, needs.MemoryOn(capacity())};
  }

  // Whether it takes new work at all.
  bool IsUsable() const { return ready && !cordoned && !overdrawn; }

  // What a job can have at once: if it may use reserved room, and if it may not.
  const Room& Free() const { return narrowed != nullptr ? narrowed->free : now; }
  const Room& Open() const { return narrowed != nullptr ? narrowed->open : now; }
  // What is there for a claim to start in.
  Room Now() const;
  // What will be left when the leaving runs have gone and the claims have started.
  Room Later(bool with_reserved) const;

  // Whether its room will be back in time for the hold.
  bool Returns(const Occupant& occupant) const;
  Occupant* Find(JobId occupant);
  // Itself, and the other nodes of its machine.
  std::span<Site* const> Siblings() const {
    return machine != nullptr ? std::span(machine->sites) : std::span(&self, 1);
  }

  // Works out again all that follows from the rooms, the occupants and the hold.
  void Refresh();

  // What differs from `now`, on the few nodes where anything does.
  struct Narrowed {
    Room free;
    Room open;
  };
  // Its entries in its pool's indexes.
  struct Indexed {
    std::optional<RoomIndex::Entry> open;
    std::optional<RoomIndex::Entry> held;
    std::optional<RoomIndex::Entry> soon;
    std::optional<RoomIndex::Entry> soon_with_gpus;
  };

  Room now;
  NodeId node = 0;
  bool has_gpus = false;
  std::unique_ptr<Narrowed> narrowed;
  std::shared_ptr<const Node::Description> described;
  std::unique_ptr<Hold> hold;
  Pool* pool = nullptr;
  Machine* machine = nullptr;
  Site* self = this;
  bool ready = false;
  bool cordoned = false;
  bool overdrawn = false;
  bool set_aside = false;  // Out of the indexes, while a gang that must spread is being placed.
  bool published = false;  // The outlook has an entry for it.
  int32_t leaving = 0;
  int32_t claims = 0;  // Drafted ones too.
  int32_t grants = 0;
  int32_t timed = 0;  // Occupants with a time limit.

  Room later;
  std::vector<Occupant> occupants;
  Indexed indexed;
  Resources counted;  // Its part of its pool's capacity.
};

}  // namespace berth::scheduler
