#include "scheduler/fair_share.h"

#include <algorithm>

namespace berth {

void Wanted::Add(const Resources& resources, int64_t times) {
  count_ += times;
  // This also sheds what rounding has left.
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

double Wanted::Amount(std::string_view resource) const {
  if (resource == kCpu) return cpu_millis_;
  if (resource == kMemory) return memory_bytes_;
  if (resource == kGpu) return gpu_millis_;
  const auto entry = std::ranges::find(named_, resource, &decltype(named_)::value_type::first);
  return entry == named_.end() ? 0 : entry->second;
}

double Wanted::ShareWith(const Resources& used, const Resources& capacity) const {
  double share = is_boundless() ? 1 : 0;
  capacity.ForEach([&](std::string_view name, int64_t all) {
    if (all <= 0) return;
    share = std::max(
        share, (Amount(name) + static_cast<double>(used.Amount(name))) / static_cast<double>(all));
  });
  return share;
}

int64_t Quota::Taken(const Requirements& needs, const Resources& size,
                     const Resources& floating) const {
  if (!priority_class.empty() && priority_class != needs.class_name) return 0;
  return size.Amount(resource) + floating.Amount(resource);
}

double UsableShare(const Resources& used, const Wanted& wanted, std::span<const Quota> quotas,
                   const Resources& capacity) {
  double allowed = 1;
  for (const Quota& quota : quotas) {
    const double all =
        std::max(wanted.Amount(quota.resource) + static_cast<double>(used.Amount(quota.resource)),
                 wanted.is_boundless() ? static_cast<double>(capacity.Amount(quota.resource)) : 0);
    // A limit on one class leaves the queue free to use others.
    if (quota.priority_class.empty() && all > 0) {
      allowed = std::min(allowed, static_cast<double>(quota.amount) / all);
    }
  }
  return allowed * wanted.ShareWith(used, capacity);
}

void DivideShare(double share, std::span<Claimant> claimants) {
  std::ranges::sort(claimants, {}, [](const Claimant& one) { return one.usable / one.weight; });
  // Summed from the end, because subtracting a large weight would swamp the small ones.
  double weights = 0;
  for (auto one = claimants.rbegin(); one != claimants.rend(); ++one) {
    weights += one->weight;
    *one->fair = one->weight / weights;
  }
  for (const Claimant& one : claimants) {
    *one.fair = std::min(one.usable, share * *one.fair);
    share -= *one.fair;
  }
}

}  // namespace berth
