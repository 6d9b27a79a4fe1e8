#include "scheduler/prospects.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

bool MayHaveRoom(const Site& site, const Prospect& prospect) {
  return site.IsUsable() && std::ranges::any_of(prospect.parts, [&](const Prospect::Part& part) {
           return part.filter->Has(site.id()) && site.Free().Fits(site.PortionOf(*part.needs));
         });
}

}  // namespace

void Prospects::Add(Prospect& prospect) {
  Least least{INT64_MAX, INT64_MAX};
  for (const Prospect::Part& part : prospect.parts) {
    least.cpu_millis = std::min(least.cpu_millis, part.needs->resources.cpu_millis);
    least.memory_bytes = std::min(least.memory_bytes, part.least_memory);
  }
  prospect.slot = all_.size();
  all_.push_back(&prospect);
  least_.push_back(least);
  Open(prospect, std::nullopt);
}

void Prospects::Remove(Prospect& prospect) {
  Close(prospect);
  Move(prospect, all_.size() - 1);
  all_.pop_back();
  least_.pop_back();
}

void Prospects::Open(Prospect& prospect, std::optional<uint64_t> closed_until) {
  prospect.open = true;
  prospect.closed_until = closed_until;
  Move(prospect, open_count_++);
  open_urgencies_.Add(prospect.parts.front().needs->urgency, 1);
}

void Prospects::Close(Prospect& prospect) {
  if (!std::exchange(prospect.open, false)) return;
  Move(prospect, --open_count_);
  open_urgencies_.Add(prospect.parts.front().needs->urgency, -1);
}

void Prospects::Move(Prospect& prospect, size_t slot) {
  std::swap(least_[slot], least_[prospect.slot]);
  std::swap(all_[slot], all_[prospect.slot]);
  all_[prospect.slot]->slot = prospect.slot;
  prospect.slot = slot;
}

bool Prospects::Reopen(std::optional<std::span<Site* const>> grown, uint64_t growths) {
  const size_t before = open_count_;
  if (!grown) {
    while (open_count_ < all_.size()) Open(*all_[open_count_], growths);
    return open_count_ > before;
  }
  for (const Site* site : *grown) {
    const Resources& free = site->Free().amounts;
    for (size_t at = open_count_; at < all_.size(); ++at) {
      if (least_[at].cpu_millis <= free.cpu_millis && least_[at].memory_bytes <= free.memory_bytes &&
          MayHaveRoom(*site, *all_[at])) {
        Open(*all_[at], growths);
      }
    }
  }
  return open_count_ > before;
}

}  // namespace berth::scheduler
