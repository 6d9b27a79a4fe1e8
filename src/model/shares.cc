#include "model/shares.h"

#include <algorithm>

#include "model/validation/names.h"

namespace berth {

bool HasUserLimits(const State& state, std::string_view queue) {
  for (; !queue.empty(); queue = ParentQueue(queue)) {
    if (!state.queues.Find(std::string(queue))->settings->user_limits().empty()) return true;
  }
  return false;
}

std::string_view LimitedUserOf(std::string_view user) {
  return user.ends_with(')') ? user.substr(0, user.find(" (")) : user;
}

ShareKey ShareKey::AccountOf(const State& state, const Job& job, const std::string& pool) {
  const Template& shared = job.shared();
  if (!state.queues.Find(shared.queue)->settings->fair_users() &&
      !HasUserLimits(state, shared.queue))
    return {pool, shared.queue, ShareKind::kOwnJobs};
  return {pool, shared.queue, ShareKind::kUser, shared.user()};
}

ShareKey ShareKey::Parent() const {
  if (kind == ShareKind::kUser) return {pool, queue, ShareKind::kOwnJobs};
  if (kind == ShareKind::kOwnJobs || kind == ShareKind::kUserTotal)
    return {pool, queue, ShareKind::kQueue};
  const std::string parent(ParentQueue(queue));
  return {pool, parent, parent.empty() ? ShareKind::kPool : ShareKind::kQueue};
}

void PendingResources::Add(const Resources& resources, int64_t times) {
  count_ += times;
  // Starting afresh also drops the rounding errors of all the sums so far.
  if (count_ == 0) {
    *this = {};
    return;
  }
  const auto scaled = [&](int64_t amount) {
    return static_cast<double>(amount) * static_cast<double>(times);
  };
  cpu_millis_ += scaled(resources.cpu_millis);
  memory_bytes_ += scaled(resources.memory_bytes);
  gpu_millis_ += scaled(resources.gpu_millis);
  for (const auto& [name, amount] : resources.named) {
    auto entry = std::ranges::find(named_, name, &decltype(named_)::value_type::first);
    if (entry == named_.end()) entry = named_.emplace(entry, name, 0);
    entry->second += scaled(amount);
  }
}

double PendingResources::Amount(std::string_view resource) const {
  if (resource == kCpu) return cpu_millis_;
  if (resource == kMemory) return memory_bytes_;
  if (resource == kGpu) return gpu_millis_;
  if (resource == kRunningJobs) return static_cast<double>(jobs_);
  const auto entry = std::ranges::find(named_, resource, &decltype(named_)::value_type::first);
  return entry == named_.end() ? 0 : entry->second;
}

double PendingResources::ShareWith(const Resources& used, const Resources& capacity) const {
  return ShareOfPartWith(1, used, capacity);
}

double PendingResources::ShareOfPartWith(double part, const Resources& used,
                                         const Resources& capacity) const {
  double share = 0;
  capacity.ForEach([&](std::string_view name, int64_t all) {
    if (all <= 0) return;
    share = std::max(share, (part * Amount(name) + static_cast<double>(used.Amount(name))) /
                                static_cast<double>(all));
  });
  if (is_unbounded()) share = std::max(share, std::min(DominantShare(used, capacity) + part, 1.0));
  return share;
}

}  // namespace berth
