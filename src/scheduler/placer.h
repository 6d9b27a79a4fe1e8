// Finding free room for a shape.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/backlog.h"

namespace berth::scheduler {

// Which room some work may use.
struct Access {
  static Access Of(const Shape& shape, Time now, const Reservation* own);

  // Whether it would be gone in time, so that using the room costs the reservation nothing.
  bool IsHarmless(const Reservation& reservation) const {
    return &reservation == own || (reservation.time != Time::max() && ends <= reservation.time);
  }
  bool MayUse(const Reservation& reservation) const {
    return IsHarmless(reservation) || urgency > reservation.turn.urgency || evictable;
  }
  bool MayUse(const Site& site) const { return site.hold && MayUse(*site.hold->reservation); }

  const Room& RoomOn(const Site& site) const { return MayUse(site) ? site.Free() : site.Open(); }

  const Reservation* own = nullptr;
  Time ends = Time::max();
  int64_t default_memory_below = INT64_MAX;  // Rules out nodes, for members that name no memory.
  int32_t urgency = 0;
  bool evictable = false;  // It can be preempted, and is then queued again.
};

// Changes to the cluster that are only tried out. They are undone when it goes.
class Draft {
 public:
  // Its members start `at_once`, or else as a claim.
  Draft(Cluster& cluster, bool at_once) : cluster_(cluster), at_once_(at_once) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  // With `alone`, the node takes no other member.
  void Take(const Seat& seat, bool alone);
  const std::vector<Seat>& seats() const { return seats_; }

 private:
  Cluster& cluster_;
  bool at_once_;
  std::vector<Seat> seats_;
};

// Whether the node is one on which this part may be placed, if it has room.
bool IsCandidate(const Site& site, const Prospect& prospect, const Prospect::Part& part);

// Whether another node of its machine holds more members of a gang. Going to that one first, the
// gang neither counts the machine's room twice nor wastes it.
template <class RoomOf>
bool HasBetterSibling(const Site& site, const Prospect& prospect, const Prospect::Part& part,
                      RoomOf room_of) {
  if (site.machine == nullptr || prospect.shape->members == 1) return false;
  const std::string& label = prospect.shape->uniform_label;
  const auto members = [&](const Site& one) {
    return std::pair(room_of(one).Count(one.PortionOf(*part.needs)), one.id());
  };
  return std::ranges::any_of(site.Siblings(), [&](const Site* other) {
    return IsCandidate(*other, prospect, part) &&
           LabelOf(other->spec(), label) == LabelOf(site.spec(), label) &&
           members(*other) > members(site);
  });
}

// The nodes for a gang that have this node's value of its uniform label.
std::vector<Site*> DomainOf(const Site& site, const Prospect& prospect);

// The best seat for one member, among these nodes or else the whole pool's: one without GPUs if it
// needs none, then the one with the fewest CPUs left, or the GPU packer's choice.
std::optional<Seat> FindSeat(Cluster& cluster, const Prospect& prospect, const Prospect::Part& part,
                             const Access& access, std::optional<std::span<Site* const>> among);

// Seats for all members in the order of the parts, or false. Leaves the cluster as it was.
bool FindSeats(Cluster& cluster, const Prospect& prospect, const Access& access,
               std::vector<Seat>& seats);

}  // namespace berth::scheduler
