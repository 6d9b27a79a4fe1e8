#include "scheduler/feasibility/timeline.h"

#include <algorithm>

namespace berth {
namespace {

bool HasEndedBy(const Tenancy& tenancy, Time time) {
  return tenancy.End() != Time::max() && tenancy.End() <= time;
}

}  // namespace

Tenancy Tenancy::Of(const Job& job) {
  const v1::Run& run = *job.LiveRun();
  return {.id = job.id(),
          .shared = &job.shared(),
          .memory_bytes = run.reserved_memory_bytes(),
          .gpus = job.Gpus(),
          .since = FromMicros(run.lease_time_us()),
          .fair_share_exempt = job.progress().fair_share_exempt()};
}

Resources Tenancy::Size() const {
  Resources size = needs().resources;
  size.memory_bytes = memory_bytes;
  return size;
}

Available Timeline::AfterEvictions(bool with_reserved) const {
  Available available = own.later;
  if (machine_limit != nullptr) available.Narrow(machine_limit->later);
  if (reserved != nullptr && !with_reserved) available.Withhold(WithheldAt(Time::min()));
  return available;
}

Available Timeline::At(Time time, bool with_reserved) const {
  Available available = AfterEvictions(/*with_reserved=*/true);
  if (reserved == nullptr && (timed == 0 || time == Time::min())) return available;
  for (const Tenancy& tenancy : tenancies) {
    if (tenancy.HoldsLater() && (HasEndedBy(tenancy, time) || (tenancy.borrower && with_reserved)))
      available.Add(tenancy.request(), tenancy.gpus, 1);
  }
  if (reserved != nullptr && !with_reserved) available.Withhold(WithheldAt(time));
  return available;
}

std::vector<std::pair<Time, const Tenancy*>> Timeline::Endings(Time now) const {
  std::vector<std::pair<Time, const Tenancy*>> endings;
  if (timed == 0) return endings;
  for (const Tenancy& tenancy : tenancies) {
    if (tenancy.End() != Time::max() && !tenancy.borrower)
      endings.emplace_back(std::max(tenancy.End(), now), &tenancy);
  }
  std::ranges::stable_sort(endings, {}, [](const auto& ending) { return ending.first; });
  return endings;
}

bool Timeline::EndsBeforeReservation(const Tenancy& tenancy) const {
  return reserved != nullptr &&
         (tenancy.borrower || (reserved->start != Time::max() && tenancy.End() <= reserved->start));
}

Available Timeline::WithheldAt(Time time) const {
  if (reserved->end != Time::max() && reserved->end <= time) return {};
  Available withheld = reserved->needed;
  for (const Tenancy& tenancy : tenancies) {
    // No devices are named, because a reserved GPU is withheld whole, whoever is on it.
    if (tenancy.HoldsLater() && EndsBeforeReservation(tenancy) && !HasEndedBy(tenancy, time))
      withheld.Add(tenancy.request(), 0, -1);
  }
  return withheld;
}

void Timeline::Refresh() {
  if (terminating == 0 && claims == 0 && reserved == nullptr && machine_limit == nullptr) {
    narrowed.reset();
    return;
  }
  if (narrowed == nullptr) narrowed = std::make_unique<Narrowed>();
  // A job that starts at once needs its resources both now and later.
  Available now = own.now;
  if (machine_limit != nullptr) now.Narrow(machine_limit->now);
  narrowed->free = AfterEvictions(/*with_reserved=*/true);
  narrowed->unreserved = narrowed->free;
  if (reserved != nullptr) narrowed->unreserved.Withhold(WithheldAt(Time::min()));
  narrowed->free.Narrow(now);
  narrowed->unreserved.Narrow(now);
}

}  // namespace berth
