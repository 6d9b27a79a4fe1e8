// What one node holds, and until when.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "model/scheduler_snapshot.h"
#include "scheduler/feasibility/shape.h"

namespace berth {

namespace scheduler {
struct GangRuns;
struct OfferInfo;
struct ShareNode;
}  // namespace scheduler

// One entry of a timeline: something that holds resources on the node, or soon will.
struct Tenancy {
  enum class Kind : uint8_t {
    kRun,
    kTerminating,  // A run that has been told to stop.
    kClaim,        // A job that starts here once terminating runs have gone.
    kGrant,        // Resources that a front end has been given, and has yet to use.
  };

  // The job must have a live run. The result counts as kRun even if that is terminating.
  static Tenancy Of(const Job& job);

  const Requirements& needs() const { return *shared->needs; }
  NodeRequest request() const { return {needs().resources, memory_bytes}; }
  Resources Size() const;
  bool HoldsNow() const { return kind != Kind::kClaim; }
  // "Later" is when the terminating runs have gone and the claims have started.
  bool HoldsLater() const { return kind != Kind::kTerminating; }
  // When a run reaches its time limit. Time::max() if it has none, and for the other kinds.
  Time End() const {
    return kind == Kind::kRun && needs().time_limit > Duration() ? since + needs().time_limit
                                                                 : Time::max();
  }

  JobId id;
  const Template* shared = nullptr;  // Its job or its grant keeps this alive.
  // The scheduler's own links, which are null in a reader's timeline.
  scheduler::ShareNode* account = nullptr;
  scheduler::GangRuns* gang = nullptr;
  const scheduler::OfferInfo* offer = nullptr;
  int64_t memory_bytes = 0;
  Devices gpus = 0;
  Time since;
  Kind kind = Kind::kRun;
  bool evicted = false;   // It is a preemptible run that is terminating because it was preempted.
  bool borrower = false;  // It uses reserved resources, and is preempted when they are needed.
  bool fair_share_exempt = false;  // See stored::Leased.
};

// A capacity less its tenancies.
struct Balance {
  // Counts a tenancy in (1) or out (-1).
  void Count(const Tenancy& tenancy, int sign) {
    if (tenancy.HoldsNow()) now.Add(tenancy.request(), tenancy.gpus, -sign);
    if (tenancy.HoldsLater()) later.Add(tenancy.request(), tenancy.gpus, -sign);
  }

  Available now;
  Available later;  // See Tenancy::HoldsLater.
};

// The scheduler keeps a timeline for each node up to date (NodeState), and readers rebuild them
// from a view (Timelines). Ask Fit whether a job fits, rather than these amounts.
//
// Whoever changes `own`, `tenancies`, `reserved` or `machine_limit` must then call Refresh.
struct Timeline {
  // On most nodes, a job can have all of `own.now`. A node with terminating runs, claims, a
  // reservation or a shared machine may offer less, and keeps those amounts here.
  struct Narrowed {
    Available free;
    Available unreserved;
    // Why `free` is less than `own.now`. Only a reader's timeline has the true cause.
    v1::ReasonCode cause = v1::REASON_SHARED_MACHINE;
  };

  NodeId id() const { return node_id; }
  const v1::NodeSpec& spec() const { return description->record.spec(); }
  const Resources& capacity() const { return description->capacity; }
  NodeRequest RequestOf(const Requirements& needs) const {
    return {needs.resources, needs.MemoryOn(capacity())};
  }
  // Whether the node takes new work at all.
  bool IsUsable() const { return ready && !cordoned && !overcommitted; }

  // What a job can have at once, if it may use the reserved resources and if it may not.
  const Available& Free() const { return narrowed != nullptr ? narrowed->free : own.now; }
  const Available& Unreserved() const {
    return narrowed != nullptr ? narrowed->unreserved : own.now;
  }
  // What a job can have once the terminating runs have gone and the claims have started.
  Available AfterEvictions(bool with_reserved) const;
  // The same, once the runs that reach their time limits by `time` have gone too. With
  // `with_reserved`, the resources of borrowers also count as free.
  Available At(Time time, bool with_reserved) const;

  // The runs with a time limit, other than borrowers, in the order in which they end. A run that is
  // overdue ends at `now`.
  std::vector<std::pair<Time, const Tenancy*>> Endings(Time now) const;

  // Whether the tenancy will be gone when the node's reservation starts.
  bool EndsBeforeReservation(const Tenancy& tenancy) const;
  // What must be left free at `time` for the reservation, which must exist. If it needs 8 CPUs, and
  // runs that end before it starts will free 6, then 2 must be left free now.
  Available WithheldAt(Time time) const;

  void Refresh();

  // Placement reads the fields up to `own.now` for every node that it looks at, so they come first.
  NodeId node_id = 0;
  bool ready = false;  // Its agent is connected, and has no stale runs.
  bool cordoned = false;
  bool overcommitted = false;
  bool has_stale_runs = false;  // Why it is not ready. Only set in a reader's timeline.
  std::unique_ptr<Narrowed> narrowed;
  std::shared_ptr<const Node::Description> description;
  std::unique_ptr<NodeReservation> reserved;
  // If the node shares a machine: what the machine has left, less the other nodes' reservations.
  std::unique_ptr<Balance> machine_limit;
  Balance own;
  // How many tenancies are terminating runs, claims, and runs with a time limit.
  int32_t terminating = 0;
  int32_t claims = 0;
  int32_t timed = 0;
  std::vector<Tenancy> tenancies;
};

// The rule of backfill: when a job may use resources that are reserved for another.
struct ReservationAccess {
  // For a job of this shape that would start at `now`.
  static ReservationAccess Of(const Shape& shape, Time now) {
    const Requirements& needs = shape.lead();
    return {.end = shape.EndIfStarted(now),
            .urgency = needs.urgency,
            .may_borrow = needs.preemptible && needs.survives_preemption};
  }

  // Whether the reservation is the job's own, or the job ends before the reservation starts.
  bool IsHarmless(const ReservationInfo& reservation) const {
    return reservation.job == own_job ||
           (reservation.start != Time::max() && end <= reservation.start);
  }
  bool MayUse(const ReservationInfo& reservation) const {
    return IsHarmless(reservation) || urgency > reservation.urgency || may_borrow;
  }
  // False if the node has no reservation.
  bool MayUse(const Timeline& node) const { return node.reserved && MayUse(*node.reserved); }

  JobId own_job;  // Set if the job is tried as the holder of a reservation.
  Time end = Time::max();
  int32_t urgency = 0;
  bool may_borrow = false;  // It can be preempted, and is then queued again.
};

}  // namespace berth
