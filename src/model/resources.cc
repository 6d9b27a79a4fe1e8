#include "model/resources.h"

#include <algorithm>

#include "base/quantity.h"

namespace berth {

Resources Resources::From(const v1::Resources& message) {
  Resources resources{message.cpu_millis(), message.memory_bytes()};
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
  for (const auto& [name, amount] : named) (*message.mutable_named())[name] = amount;
  return message;
}

int64_t Resources::Amount(std::string_view name) const {
  if (name == kCpu) return cpu_millis;
  if (name == kMemory) return memory_bytes;
  for (const auto& [own_name, amount] : named) {
    if (own_name == name) return amount;
  }
  return 0;
}

void Resources::Add(const Resources& other, int64_t times) {
  cpu_millis += other.cpu_millis * times;
  memory_bytes += other.memory_bytes * times;
  for (const auto& [name, amount] : other.named) {
    auto at = std::ranges::lower_bound(named, name, {}, &decltype(named)::value_type::first);
    if (at == named.end() || at->first != name) at = named.emplace(at, name, 0);
    at->second += amount * times;
    if (at->second == 0) named.erase(at);
  }
}

double DominantShare(const Resources& used, const Resources& total) {
  double share = 0;
  used.ForEach([&](std::string_view name, int64_t amount) {
    if (const int64_t all = total.Amount(name); all > 0) {
      share = std::max(share, static_cast<double>(amount) / static_cast<double>(all));
    }
  });
  return share;
}

std::string FormatAmount(std::string_view resource, int64_t amount) {
  if (resource == kCpu) return FormatCpus(amount) + (amount == 1000 ? " CPU" : " CPUs");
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

Requirements Requirements::Of(const v1::JobSpec& spec) {
  const auto has_image = [](const v1::Process& process) { return !process.image().empty(); };
  return {.resources = Resources::From(spec.resources()),
          .has_image = std::ranges::any_of(spec.init(), has_image) ||
                       std::ranges::any_of(spec.main(), has_image)};
}

int64_t Requirements::MemoryOn(const Resources& capacity) const {
  if (resources.memory_bytes > 0) return resources.memory_bytes;
  if (resources.cpu_millis >= capacity.cpu_millis) return capacity.memory_bytes;
  return static_cast<int64_t>(static_cast<__int128>(capacity.memory_bytes) * resources.cpu_millis /
                              capacity.cpu_millis);
}

std::optional<std::string_view> Requirements::Shortage(const Resources& capacity,
                                                       const Resources& allocated) const {
  if (resources.cpu_millis > capacity.cpu_millis - allocated.cpu_millis) return kCpu;
  if (MemoryOn(capacity) > capacity.memory_bytes - allocated.memory_bytes) return kMemory;
  for (const auto& [name, amount] : resources.named) {
    if (amount > capacity.Amount(name) - allocated.Amount(name)) return name;
  }
  return std::nullopt;
}

}  // namespace berth
