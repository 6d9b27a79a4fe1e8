#include "scheduler/free_room.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

using Entry = std::optional<RoomIndex::Entry>;

void Replace(RoomIndex& index, Entry& entry, const Entry& next) {
  if (entry == next) return;
  if (entry) index.Erase(*entry);
  if (next) index.Insert(*next);
  entry = next;
}

}  // namespace

void FreeRoom::Add(Site& site) {
  if (site.has_gpus) packer_.Add(site);
}

void FreeRoom::Remove(Site& site) {
  Reindex(site, {});
  if (site.has_gpus) packer_.Remove(site);
}

void FreeRoom::Update(Site& site) {
  // Or every search would stop at the nodes that have CPUs left, and no slot.
  const auto cpu_of = [](const Room& room) { return room.slots > 0 ? room.amounts.cpu_millis : 0; };
  const auto by_cpu = [&](const Room& room) {
    return RoomIndex::Entry{cpu_of(room), room.amounts.memory_bytes, site.id()};
  };
  const auto by_gpus = [&](const Room& room) {
    return RoomIndex::Entry{room.amounts.gpu_millis, cpu_of(room), site.id()};
  };
  Site::Indexed entries;
  if (site.IsUsable() && !site.set_aside) {
    entries.open = site.has_gpus ? by_gpus(site.Open()) : by_cpu(site.Open());
    if (site.hold != nullptr) entries.held = by_cpu(site.Free());
    if (std::ranges::any_of(site.Siblings(), [](const Site* one) { return one->leaving > 0; })) {
      const Room later = site.Later(/*with_reserved=*/true);
      entries.soon = by_cpu(later);
      if (site.has_gpus) entries.soon_with_gpus = by_gpus(later);
    }
  }
  Reindex(site, entries);
  if (site.has_gpus) packer_.Touch(site);
}

void FreeRoom::Reindex(Site& site, const Site::Indexed& entries) {
  const auto count = [&](int sign) {
    const Entry& open = site.indexed.open;
    const Entry& held = site.indexed.held;
    if (!open) return;
    const int64_t cpu = site.has_gpus ? open->second : open->first;
    open_cpu_ += sign * cpu;
    if (held) held_cpu_ += sign * (held->first - cpu);
  };
  count(-1);
  Replace(site.has_gpus ? with_gpus_ : plain_, site.indexed.open, entries.open);
  Replace(held_, site.indexed.held, entries.held);
  Replace(soon_, site.indexed.soon, entries.soon);
  Replace(soon_with_gpus_, site.indexed.soon_with_gpus, entries.soon_with_gpus);
  count(1);
}

void FreeRoom::NoteGrowth(Site& site) {
  const auto fresh = GrownSince(covered_);
  if (fresh && std::ranges::find(*fresh, &site) != fresh->end()) return;
  if (grown_.size() == 2 * kGrowthsKept) grown_.erase(grown_.begin(), grown_.end() - kGrowthsKept);
  grown_.push_back(&site);
  ++growths_;
}

}  // namespace berth::scheduler
