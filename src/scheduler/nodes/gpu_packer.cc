#include "scheduler/nodes/gpu_packer.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <cstring>
#include <limits>

namespace berth::scheduler {
namespace {

constexpr size_t kCommonSizes = 16;
constexpr double kStrandedWeight = 0.2;
// Breaks ties in favour of the fuller node: each free thousandth of a GPU adds this to the cost.
constexpr double kFullerWins = 1e-4;
// The counts of observed jobs are halved each time this many more have started.
constexpr int64_t kHalfLife = 16'384;
constexpr size_t kCachedKinds = 512;
constexpr float kNoFit = std::numeric_limits<float>::infinity();
constexpr size_t kVectorWidth = 4;

// The index of the first lowest cost, or nothing if all are kNoFit. It uses vector instructions, so
// the number of costs must be a multiple of kVectorWidth.
std::optional<size_t> Cheapest(std::span<const float> costs) {
  using Floats = float __attribute__((vector_size(kVectorWidth * sizeof(float))));
  Floats least = Floats{} + kNoFit;
  for (size_t at = 0; at < costs.size(); at += kVectorWidth) {
    Floats next;
    std::memcpy(&next, &costs[at], sizeof next);
    least = next < least ? next : least;
  }
  const float best = std::min({least[0], least[1], least[2], least[3]});
  if (best == kNoFit) return std::nullopt;
  size_t first = costs.size();
  for (size_t element = 0; element < kVectorWidth; ++element) {
    for (size_t at = element; least[element] == best && at < first; at += kVectorWidth)
      if (costs[at] == best) first = at;
  }
  return first;
}

}  // namespace

// A node's available resources, reduced to what its waste depends on. `whole` counts the unused
// GPUs, and `pieces` has the free thousandths of each GPU that is partly used.
struct GpuPacker::Remaining {
  int64_t cpu_millis;
  int64_t memory_bytes;
  int whole = 0;
  absl::InlinedVector<int, 8> pieces;
};

void GpuPacker::Add(NodeState& node) {
  slot_of_[node.id()] = slots_.size();
  slots_.push_back({&node});
  costs_.clear();
}

void GpuPacker::Remove(const NodeState& node) {
  const size_t slot = slot_of_.extract(node.id()).mapped();
  slots_[slot] = slots_.back();
  slots_.pop_back();
  if (slot < slots_.size()) slot_of_[slots_[slot].node->id()] = slot;
  costs_.clear();
  changed_.clear();
}

void GpuPacker::Touch(const NodeState& node) {
  const size_t at = slot_of_.at(node.id());
  const Available& available = node.Unreserved();
  absl::InlinedVector<int16_t, 8> gpus = available.gpus;
  std::ranges::sort(gpus);
  slots_[at].state = absl::HashOf(available.amounts.cpu_millis, available.amounts.memory_bytes,
                                  gpus, node.capacity().cpu_millis, node.capacity().memory_bytes);
  const int64_t whole = std::ranges::count(gpus, kWholeGpu) * kWholeGpu;
  slots_[at].largest_request = node.indexed.unreserved ? std::max<int64_t>(whole, gpus.back()) : -1;
  slots_[at].unreserved = {available.amounts.cpu_millis, available.amounts.memory_bytes};
  const Resources beside = node.BesideGpus(available, node.Free()).amounts;
  slots_[at].beside = {beside.cpu_millis, beside.memory_bytes};
  slots_[at].changed_at = ++changes_;
  if (changed_.size() > 2 * slots_.size())
    changed_.erase(changed_.begin(), changed_.end() - slots_.size());
  changed_.push_back(at);
}

void GpuPacker::Observe(const NodeRequest& request) {
  ++seen_[{request.cpu_millis, request.memory_bytes, request.gpu_millis}];
  // Learn discards all cached costs, so the interval between its calls doubles, up to kHalfLife.
  if (++observed_ < learn_at_) return;
  learn_at_ += std::min(learn_at_, kHalfLife);
  Learn();
}

void GpuPacker::Learn() {
  common_.clear();
  costs_.clear();
  std::array<double, 3> sums = {};
  for (auto& [size, jobs] : seen_) {
    if (size[2] == 0) continue;
    common_.push_back({size, jobs});
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += jobs * static_cast<double>(size[i]);
  }
  gpu_per_cpu_ = sums[2] / std::max(sums[0], 1.0);
  gpu_per_byte_ = sums[2] / std::max(sums[1], 1.0);
  // Capped, because jobs with tiny fractions of a GPU make the quotient overflow.
  const auto per_gpu = [&](double sum) {
    return static_cast<int64_t>(std::min(sum * kWholeGpu / sums[2], 0x1p60));
  };
  demand_ = {per_gpu(sums[0]), per_gpu(sums[1])};

  std::ranges::stable_sort(common_, std::greater(), &CommonSize::weight);
  common_.resize(std::min(common_.size(), kCommonSizes));
  double jobs = 0;
  for (const CommonSize& common : common_) jobs += common.weight;
  for (CommonSize& common : common_) common.weight /= jobs;

  if (observed_ < kHalfLife) return;
  for (auto& [size, count] : seen_) count /= 2;
  std::erase_if(seen_, [](const auto& entry) { return entry.second < 1; });
}

double GpuPacker::Waste(const Remaining& left) const {
  int total = left.whole * kWholeGpu;
  for (const int piece : left.pieces) total += piece;
  if (total == 0 || common_.empty()) return 0;

  double waste = 0;
  for (const auto& [size, weight] : common_) {
    const auto [cpu_millis, memory_bytes, gpu_millis] = size;
    int usable = 0;
    if (cpu_millis <= left.cpu_millis && memory_bytes <= left.memory_bytes) {
      if (gpu_millis <= left.whole * kWholeGpu) usable = left.whole * kWholeGpu;
      for (const int piece : left.pieces) usable += piece >= gpu_millis ? piece : 0;
    }
    waste += weight * (total - usable);
  }
  const double fed = std::min(static_cast<double>(left.cpu_millis) * gpu_per_cpu_,
                              static_cast<double>(left.memory_bytes) * gpu_per_byte_);
  return waste + kStrandedWeight * std::max(0.0, total - fed);
}

GpuPacker::Choice GpuPacker::Choose(const Available& available, const NodeRequest& request) const {
  Remaining left{available.amounts.cpu_millis, available.amounts.memory_bytes};
  for (const int free : available.gpus) {
    if (free == kWholeGpu) ++left.whole;
    if (free > 0 && free < kWholeGpu) left.pieces.push_back(free);
  }
  // Sorted, so that equal nodes get exactly equal costs despite rounding.
  std::ranges::sort(left.pieces);
  const double before =
      Waste(left) - kFullerWins * static_cast<double>(available.amounts.gpu_millis);
  left.cpu_millis -= request.cpu_millis;
  left.memory_bytes -= request.memory_bytes;

  const auto asked = static_cast<int>(request.gpu_millis);
  if (asked % kWholeGpu == 0) {
    left.whole -= asked / kWholeGpu;
    return {static_cast<float>(Waste(left) - before), available.ChooseDevices(asked)};
  }
  Choice best{kNoFit};
  const auto consider = [&](int free) {
    const auto cost = static_cast<float>(Waste(left) - before);
    if (cost < best.cost) {
      best = {cost,
              Devices{1} << (std::ranges::find(available.gpus, free) - available.gpus.begin())};
    }
  };
  for (int& piece : left.pieces) {
    if (piece < asked) continue;
    piece -= asked;
    consider(piece + asked);
    piece += asked;
  }
  if (left.whole-- > 0) {
    left.pieces.push_back(kWholeGpu - asked);
    consider(kWholeGpu);
  }
  return best;
}

void GpuPacker::UpdateCosts(const Requirements& needs, const NodeFilter& filter, bool beside_gpus,
                            Costs& costs) {
  // Many nodes are alike, above all the empty ones, so a full update computes each state once.
  absl::flat_hash_map<size_t, float> by_state;
  const auto update = [&](size_t at, bool remember) {
    const NodeState& node = *slots_[at].node;
    float& cost = costs.by_slot[at] = kNoFit;
    if (!slots_[at].MayHold(needs.resources, beside_gpus) || !filter.Has(node.id())) return;
    const NodeRequest request = node.RequestOf(needs);
    if (!node.Unreserved().Fits(request)) return;
    if (beside_gpus && !node.BesideGpus(node.Unreserved(), node.Free()).Fits(request)) return;
    if (!remember) {
      cost = Choose(node.Unreserved(), request).cost;
      return;
    }
    const auto [cached, is_new] = by_state.try_emplace(slots_[at].state);
    if (is_new) cached->second = Choose(node.Unreserved(), request).cost;
    cost = cached->second;
  };

  const uint64_t behind = changes_ - std::exchange(costs.seen, changes_);
  if (costs.by_slot.empty() || behind > changed_.size()) {
    costs.by_slot.resize((slots_.size() / kVectorWidth + 1) * kVectorWidth, kNoFit);
    for (size_t at = 0; at < slots_.size(); ++at) update(at, /*remember=*/true);
    return;
  }
  for (uint64_t back = 0; back < behind; ++back) {
    const size_t at = changed_[changed_.size() - 1 - back];
    if (slots_[at].changed_at == changes_ - back) update(at, /*remember=*/false);
  }
}

NodeState* GpuPacker::Best(const Requirements& needs, const NodeFilter& filter, bool beside_gpus) {
  // On a full cluster most shapes end here, before they get costs of their own.
  const auto may_hold = [&](const Slot& slot) {
    return slot.MayHold(needs.resources, beside_gpus);
  };
  if (std::ranges::none_of(slots_, may_hold)) return nullptr;
  if (costs_.size() > kCachedKinds) costs_.clear();
  Costs& costs = beside_gpus ? costs_["beside " + needs.key] : costs_[needs.key];
  UpdateCosts(needs, filter, beside_gpus, costs);
  const std::optional<size_t> slot = Cheapest(costs.by_slot);
  return slot ? slots_[*slot].node : nullptr;
}

}  // namespace berth::scheduler
