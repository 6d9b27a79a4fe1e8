#pragma once

#include <array>
#include <optional>
#include <vector>

#include "scheduler/gpu_packer.h"
#include "scheduler/room_index.h"

namespace berth::scheduler {

// One pool's usable nodes, by what they have left, and the last few that gained room.
class FreeRoom {
 public:
  static constexpr size_t kGrowthsKept = 32;

  // Keep these for a node from its description until its next.
  void Add(Site& site);
  void Remove(Site& site);
  // After any change to a node.
  void Update(Site& site);

  // By CPU and memory, of the open room of nodes without GPUs.
  const RoomIndex& plain() const { return plain_; }
  // By GPUs and CPU, of the open room of the others.
  const RoomIndex& with_gpus() const { return with_gpus_; }
  // By CPU and memory: the free room of nodes with a hold, and the later room of those where runs
  // are leaving.
  const RoomIndex& held() const { return held_; }
  const RoomIndex& soon() const { return soon_; }
  // The latter again by GPUs and CPU, for the nodes with GPUs.
  const RoomIndex& soon_with_gpus() const { return soon_with_gpus_; }
  GpuPacker& packer() { return packer_; }

  // No gang that needs more can start, with reserved room and without.
  int64_t SpareCpu(bool with_reserved) const { return open_cpu_ + (with_reserved ? held_cpu_ : 0); }

  void NoteGrowth(Site& site);
  uint64_t growths() const { return growths_; }
  // How many of them a pass has taken in.
  uint64_t covered() const { return covered_; }
  void CoverGrowths() { covered_ = growths_; }
  bool HasNewGrowths() const { return covered_ != growths_; }
  // The nodes that have grown after so many growths, if they are few.
  std::optional<std::span<Site* const>> GrownSince(std::optional<uint64_t> growths) const {
    if (!growths || growths_ - *growths > kGrowthsKept) return std::nullopt;
    return std::span(grown_).last(growths_ - *growths);
  }

 private:
  void Reindex(Site& site, const Site::Indexed& entries);

  RoomIndex plain_;
  RoomIndex with_gpus_;
  RoomIndex held_;
  RoomIndex soon_;
  RoomIndex soon_with_gpus_;
  GpuPacker packer_;
  int64_t open_cpu_ = 0;
  int64_t held_cpu_ = 0;

  std::vector<Site*> grown_;  // The latest.
  uint64_t growths_ = 0;
  uint64_t covered_ = 0;
};

}  // namespace berth::scheduler
