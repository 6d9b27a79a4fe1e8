#include "scheduler/backlog/room_cache.h"

#include "scheduler/backlog/backlog.h"
#include "scheduler/feasibility/gpu_share.h"
#include "scheduler/nodes/cluster.h"

namespace berth::scheduler {
namespace {

// A try costs about as much as finding the rooms of this many nodes.
constexpr size_t kNodesPerTry = 4;

void SetAmounts(const Available& available, const Resources& capacity, FitVector& room) {
  const Resources& free = available.amounts;
  const int64_t memory = std::max<int64_t>(free.memory_bytes, 0);
  room.Set(FitVector::kCpu, available.slots > 0 ? std::max<int64_t>(free.cpu_millis, 0) : 0);
  room.Set(FitVector::kMemory, memory);
  room.Set(FitVector::kGpu, std::max<int64_t>(free.gpu_millis, 0));
  // Default memory is rounded down, so one more byte is allowed for.
  const double covered = static_cast<double>(memory + 1) *
                         static_cast<double>(capacity.cpu_millis) /
                         static_cast<double>(std::max<int64_t>(capacity.memory_bytes, 1));
  room.Set(FitVector::kCpuWithDefaultMemory,
           std::min<double>(covered + 1, room.values[FitVector::kCpu]));
}

void AddRooms(const NodeState& node, const Pool& pool, Time now, Rooms& rooms) {
  if (node.pool != &pool || !node.IsUsable()) return;
  const Window* next = WindowFrom(node.windows.get(), now);
  const auto add = [&](const Available& available, FitVector room) {
    if (next != nullptr)
      room.Set(FitVector::kBeforeWindow, now < next->start ? Seconds(next->start - now) : -1);
    SetAmounts(available, node.capacity(), room);
    if (node.has_gpus) {
      room.Set(FitVector::kBesideGpus, 0);
      rooms.Add(room);
      SetAmounts(node.BesideGpus(available, node.Free()), node.capacity(), room);
      room.Set(FitVector::kGpu, 0);
    }
    room.Set(FitVector::kBesideGpus, 1);
    rooms.Add(room);
  };
  add(node.Unreserved(), FitVector::Unlimited());
  if (node.reserved == nullptr) return;

  const auto add_reserved = [&](FitVector::Dimension dimension, double most) {
    FitVector room = FitVector::Unlimited();
    room.Set(dimension, most);
    add(node.Free(), room);
  };
  const double window = std::max(Seconds(node.reserved->start - now), 0.0);
  add_reserved(FitVector::kTimeLimit, window);
  add_reserved(FitVector::kPredicted, window / node.reserved->margin);
  add_reserved(FitVector::kLackOfUrgency, -1.0 - node.reserved->urgency);
}

double SecondsBeforeWindow(const PoolShape& pool_shape, const Prediction& prediction) {
  if (pool_shape.names_reservation) return -1;
  if (pool_shape.shape_state->preferences != nullptr) return 0;
  return Seconds(WindowAccess::Of(nullptr, *pool_shape.shape, prediction).LeastTime());
}

}  // namespace

FitVector NeedOf(const PoolShape& pool_shape, const Prediction& prediction) {
  const Shape& shape = *pool_shape.shape;
  FitVector need = FitVector::Unlimited();
  for (const PoolShape::Part& part : pool_shape.parts) {
    // An offer may be possible on a node with nothing free.
    const Resources& size = shape.takes_offers ? Resources() : part.needs->resources;
    const bool has_default_memory = size.memory_bytes == 0 && part.needs->reserved.empty();
    const auto lower = [&](FitVector::Dimension dimension, int64_t amount) {
      need.Set(dimension, std::min(need.values.at(dimension), static_cast<float>(amount)));
    };
    lower(FitVector::kCpu, size.cpu_millis);
    lower(FitVector::kMemory, size.memory_bytes);
    lower(FitVector::kGpu, size.gpu_millis);
    lower(FitVector::kCpuWithDefaultMemory, has_default_memory ? size.cpu_millis : 0);
  }
  const bool may_borrow = shape.lead().MayBorrow();
  if (shape.time_limit > Duration()) need.Set(FitVector::kTimeLimit, Seconds(shape.time_limit));
  if (may_borrow) need.Set(FitVector::kTimeLimit, 0);
  if (prediction.run_time > Duration() && !may_borrow)
    need.Set(FitVector::kPredicted, Seconds(prediction.run_time));
  need.Set(FitVector::kLackOfUrgency, -static_cast<double>(shape.lead().urgency));
  need.Set(FitVector::kBeforeWindow, SecondsBeforeWindow(pool_shape, prediction));
  need.Set(FitVector::kBesideGpus,
           pool_shape.fits_without_gpus && !may_borrow && MustLeaveGpuShares(shape, prediction));
  return need;
}

bool RoomCache::Entry::IsWorthRebuilding(size_t nodes) const {
  return is_loose && (wasted_tries + 1) * kNodesPerTry >= nodes;
}

const Rooms& RoomCache::Since(std::optional<uint64_t> freed_count, const Cluster& cluster,
                              const Pool& pool, Time now) {
  const NodeIndexes& indexes = pool.indexes;
  const auto freed_since = [&](std::optional<uint64_t> count) {
    return count ? indexes.FreedSince(*count, NodeIndexes::kFreedKept) : std::nullopt;
  };
  const auto restart = [](Entry& entry) {
    entry.rooms.Clear();
    entry.is_loose = false;
    entry.wasted_tries = 0;
  };
  auto nodes = freed_since(freed_count);
  gave_all_ = !nodes;
  Entry& entry = gave_all_ ? all_ : freed_;
  const bool is_other = !gave_all_ && std::exchange(freed_from_, *freed_count) != *freed_count;
  const auto since_last = freed_since(entry.through);
  if (since_last && !is_other && !entry.IsWorthRebuilding(nodes ? nodes->size() : indexes.size())) {
    nodes = since_last;
  } else {
    restart(entry);
  }
  entry.through = indexes.freed_seen();
  if (nodes) {
    for (const NodeState* node : *nodes) AddRooms(*node, pool, now, entry.rooms);
  } else {
    for (const auto& node : cluster.nodes()) AddRooms(*node, pool, now, entry.rooms);
  }
  return entry.rooms;
}

}  // namespace berth::scheduler
