#include "scheduler/site.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

// What must stay free now, so that the hold has its room at its time.
Room Withheld(const Site& site) {
  Room withheld = site.hold->room;
  for (const Occupant& occupant : site.occupants) {
    // Reserved devices are withheld whole, whoever is on them.
    if (occupant.HoldsLater() && site.Returns(occupant)) withheld.Add(occupant.portion(), 0, -1);
  }
  return withheld;
}

}  // namespace

Resources Occupant::Size() const {
  Resources size = needs().resources;
  size.memory_bytes = memory_bytes;
  return size;
}

Time Occupant::End() const {
  return kind == Kind::kRun && needs().time_limit > Duration() ? since + needs().time_limit
                                                               : Time::max();
}

Room Site::Now() const {
  Room room = now;
  if (machine != nullptr) room.Narrow(machine->now);
  return room;
}

Room Site::Later(bool with_reserved) const {
  Room room = later;
  if (machine != nullptr) {
    Room shared = machine->later;
    for (const Site* sibling : machine->sites) {
      if (sibling != this && sibling->hold != nullptr) shared.Withhold(Withheld(*sibling));
    }
    room.Narrow(shared);
  }
  if (hold != nullptr && !with_reserved) room.Withhold(Withheld(*this));
  return room;
}

bool Site::Returns(const Occupant& occupant) const {
  return hold != nullptr &&
         (occupant.borrower || (hold->time != Time::max() && occupant.End() <= hold->time));
}

Occupant* Site::Find(JobId occupant) {
  const auto found = std::ranges::find(occupants, occupant, &Occupant::id);
  return found == occupants.end() ? nullptr : &*found;
}

void Site::Refresh() {
  if (leaving == 0 && claims == 0 && hold == nullptr && machine == nullptr) {
    narrowed.reset();
    return;
  }
  if (narrowed == nullptr) narrowed = std::make_unique<Narrowed>();
  const Room at_once = Now();
  narrowed->free = Later(/*with_reserved=*/true);
  narrowed->open = narrowed->free;
  if (hold != nullptr) narrowed->open.Withhold(Withheld(*this));
  narrowed->free.Narrow(at_once);
  narrowed->open.Narrow(at_once);
}

}  // namespace berth::scheduler
