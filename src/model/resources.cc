#include "model/resources.h"

#include <algorithm>

#include "base/quantity.h"

namespace berth {

Resources Resources::From(const v1::Resources& message) {
  Resources resources{message.cpu_millis(), message.memory_bytes(), {}, message.gpu_millis()};
  for (const auto& [name, amount] : message.named()) {
    if (amount != 0) resources.named.emplace_back(name, amount);
  }
  std::ranges::sort(resources.named);
  return resources;
}

v1::Resources Resources::ToMessage() const {
  v1::Resources message;
  message.set_cpu_millis(cpu_millis);
  message.set_memory_bytes(memory_bytes);
  message.set_gpu_millis(gpu_millis);
  for (const auto& [name, amount] : named) (*message.mutable_named())[name] = amount;
  return message;
}

int64_t Resources::Amount(std::string_view name) const {
  if (name == kCpu) return cpu_millis;
  if (name == kMemory) return memory_bytes;
  if (name == kGpu) return gpu_millis;
  for (const auto& [own_name, amount] : named) {
    if (own_name == name) return amount;
  }
  return 0;
}

void Resources::AddNamed(const std::string& name, int64_t amount) {
  auto at = std::ranges::lower_bound(named, name, {}, &decltype(named)::value_type::first);
  if (at == named.end() || at->first != name) at = named.emplace(at, name, 0);
  at->second += amount;
  if (at->second == 0) named.erase(at);
}

void Resources::RaiseTo(const Resources& other) {
  cpu_millis = std::max(cpu_millis, other.cpu_millis);
  memory_bytes = std::max(memory_bytes, other.memory_bytes);
  gpu_millis = std::max(gpu_millis, other.gpu_millis);
  for (const auto& [name, amount] : other.named) {
    AddNamed(name, std::max<int64_t>(amount - Amount(name), 0));
  }
}

bool Resources::FitsIn(const Resources& other) const {
  bool fits = true;
  ForEach(
      [&](std::string_view name, int64_t amount) { fits = fits && amount <= other.Amount(name); });
  return fits;
}

double DominantShare(const Resources& used, const Resources& total) {
  const auto part = [](int64_t amount, int64_t all) {
    return all > 0 ? static_cast<double>(amount) / static_cast<double>(all) : 0;
  };
  double share = std::max({0.0, part(used.cpu_millis, total.cpu_millis),
                           part(used.memory_bytes, total.memory_bytes),
                           part(used.gpu_millis, total.gpu_millis)});
  for (const auto& [name, amount] : used.named)
    share = std::max(share, part(amount, total.Amount(name)));
  return share;
}

std::string FormatAmount(std::string_view resource, int64_t amount) {
  if (resource == kCpu) return FormatCpus(amount) + (amount == 1000 ? " CPU" : " CPUs");
  if (resource == kGpu) return FormatCpus(amount) + (amount == kWholeGpu ? " GPU" : " GPUs");
  if (resource == kRunningJobs) return std::to_string(amount) + (amount == 1 ? " job" : " jobs");
  if (amount == 0 && resource == kMemory) return "no memory";
  const bool in_bytes = resource == kMemory || resource == kEphemeralStorage;
  return fmt::format("{} of {}", in_bytes ? FormatBytes(amount) : std::to_string(amount), resource);
}

std::string FormatResources(const Resources& resources) {
  std::string text;
  resources.ForEach([&](std::string_view name, int64_t amount) {
    if (amount != 0) text += (text.empty() ? "" : ", ") + FormatAmount(name, amount);
  });
  return text;
}

}  // namespace berth
