#include "api/mesos/master/resource_set.h"

#include <cmath>

#include "base/limits.h"
#include "base/strings.h"

namespace berth::mesos {
namespace {

// The largest scalar, in thousandths. It keeps sums, and amounts in bytes, within 64 bits.
constexpr int64_t kMaxAmount = int64_t{1} << 52;

int64_t Scale(int64_t amount, int64_t times, int64_t by) {
  return static_cast<int64_t>(
      std::min<__int128>(static_cast<__int128>(amount) * times / by, INT64_MAX));
}

Resources AmountsOf(const ResourceSet::Part& part) {
  Resources resources;
  for (const auto& [name, amount] : part.scalars) {
    if (name == "cpus") {
      resources.cpu_millis = amount;
    } else if (name == "mem") {
      resources.memory_bytes = Scale(amount, kMiB, 1000);
    } else if (name == "gpus") {
      resources.gpu_millis = amount;
    } else if (name == "disk") {
      resources.AddNamed(std::string(kEphemeralStorage), Scale(amount, kMiB, 1000));
    } else {
      resources.AddNamed(name, amount / 1000);
    }
  }
  return resources;
}

// Returns the role that `resource` is statically reserved for, or kAnyRole.
Result<std::string> ReservationOf(const wire::Resource& resource) {
  const auto& stack = resource.reservations();
  if (resource.has_reservation() || stack.size() > 1 ||
      (!stack.empty() && stack[0].type() == wire::Resource::ReservationInfo::DYNAMIC))
    return Invalid("berth has no dynamic reservations");
  if (resource.has_disk()) return Invalid("berth has no volumes");
  if (resource.has_revocable() || resource.has_shared())
    return Invalid("berth offers no revocable or shared resources");
  return stack.empty() ? resource.role() : stack[0].role();
}

Status ReadScalar(const wire::Resource& resource, ResourceSet::Part& part) {
  const std::string& name = resource.name();
  const double value = resource.scalar().value();
  if (!resource.has_scalar()) return Invalid("it has no scalar");
  if (!(value >= 0)) return Invalid("{} is negative", value);
  if (value > FromThousandths(kMaxAmount - part.scalars[name]))
    return Invalid("{} is too large", value);
  const int64_t amount = std::llround(value * 1000);
  if (amount == 0 && value != 0) return Invalid("{} is less than the least amount, 0.001", value);
  if (amount % 1000 != 0 && name != "cpus" && name != "mem" && name != "disk")
    return Invalid("{} is not a whole number", value);
  part.scalars[name] += amount;
  if (part.scalars[name] == 0) part.scalars.erase(name);
  return Ok();
}

Status ReadRanges(const wire::Resource& resource, std::vector<Ports::Range>& ranges) {
  if (resource.name() != "ports") return Invalid("only ports are offered as ranges");
  for (const wire::Value::Range& range : resource.ranges().range()) {
    if (range.begin() > range.end() || range.end() > UINT16_MAX)
      return Invalid("{}-{} is not a range of ports", range.begin(), range.end());
    ranges.emplace_back(range.begin(), range.end());
  }
  return Ok();
}

}  // namespace

std::map<std::string, int64_t> ScalarsOf(const Resources& resources) {
  std::map<std::string, int64_t> scalars;
  const auto add = [&](const std::string& name, int64_t amount) {
    if (amount > 0) scalars[name] = std::min(amount, kMaxAmount);
  };
  add("cpus", resources.cpu_millis);
  add("mem", Scale(resources.memory_bytes, 1000, kMiB));
  add("gpus", resources.gpu_millis);
  for (const auto& [name, amount] : resources.named) {
    if (name == kEphemeralStorage) {
      add("disk", Scale(amount, 1000, kMiB));
    } else if (name != "mem" && name != "disk" && name != "ports") {
      add(name, Scale(amount, 1000, 1));
    }
  }
  return scalars;
}

ResourceSet ResourceSet::Of(const OfferSize& size) {
  ResourceSet resources;
  resources.parts[kAnyRole].scalars = ScalarsOf(size.shared);
  for (const auto& [queue, amounts] : size.reserved)
    resources.parts[queue].scalars = ScalarsOf(amounts);
  return resources;
}

Result<ResourceSet> ResourceSet::Read(const ResourceList& list, const std::string& role) {
  ResourceSet resources;
  std::map<std::string, std::vector<Ports::Range>> ports;
  const auto read = [&](const wire::Resource& resource) {
    ASSIGN_OR_RETURN(const std::string reservation, ReservationOf(resource));
    if (resource.allocation_info().has_role() && resource.allocation_info().role() != role)
      return Invalid("it was offered to role {}, not to {}", Quoted(role),
                     Quoted(resource.allocation_info().role()));
    if (resource.type() == wire::Value::SCALAR)
      return ReadScalar(resource, resources.parts[reservation]);
    if (resource.type() == wire::Value::RANGES) return ReadRanges(resource, ports[reservation]);
    return Invalid("only scalars and ranges are offered");
  };
  for (const wire::Resource& resource : list) {
    if (const Status status = read(resource); !status.ok())
      return Within(Quoted(resource.name()), status);
  }
  for (auto& [reservation, ranges] : ports) {
    int64_t listed = 0;
    for (const auto& [first, last] : ranges) listed += last - first + 1;
    resources.parts[reservation].ports = Ports(std::move(ranges));
    if (resources.parts[reservation].ports.Count() != listed)
      return Invalid("'ports': the ranges overlap");
  }
  std::erase_if(resources.parts, [](const auto& part) {
    return part.second.scalars.empty() && part.second.ports.empty();
  });
  return resources;
}

bool ResourceSet::Has(const std::string& name) const {
  return std::ranges::any_of(parts,
                             [&](const auto& part) { return part.second.scalars.contains(name); });
}

void ResourceSet::Add(const ResourceSet& other) {
  for (const auto& [role, part] : other.parts) {
    for (const auto& [name, amount] : part.scalars) parts[role].scalars[name] += amount;
    parts[role].ports.Add(part.ports);
  }
}

Status ResourceSet::Subtract(const ResourceSet& other) {
  for (const auto& [role, part] : other.parts) {
    const auto own = parts.find(role);
    if (own == parts.end())
      return Invalid("the offers have nothing that is reserved for {}", Quoted(role));
    const std::string whose = role == kAnyRole ? "" : " reserved for " + Quoted(role);
    for (const auto& [name, amount] : part.scalars) {
      const auto left = own->second.scalars.find(name);
      const int64_t has = left != own->second.scalars.end() ? left->second : 0;
      if (has < amount)
        return Invalid("it needs {} of {}{}, and the offers have {} left", FromThousandths(amount),
                       Quoted(name), whose, FromThousandths(has));
    }
    if (!own->second.ports.Contains(part.ports))
      return Invalid("the offers do not have the ports [{}]{}",
                     part.ports.Without(own->second.ports).Lowest(100).ToString(), whose);
  }
  for (const auto& [role, part] : other.parts) {
    Part& own = parts[role];
    for (const auto& [name, amount] : part.scalars) {
      own.scalars[name] -= amount;
      if (own.scalars[name] == 0) own.scalars.erase(name);
    }
    if (!part.ports.empty()) own.ports = own.ports.Without(part.ports);
  }
  return Ok();
}

OfferSize ResourceSet::ToSize() const {
  OfferSize size;
  for (const auto& [role, part] : parts)
    (role == kAnyRole ? size.shared : size.reserved[role]) = AmountsOf(part);
  return size;
}

void ResourceSet::Write(const WireFormat& format, ResourceList& list) const {
  for (const auto& [role, part] : parts) {
    const auto add = [&, &whose = role](const std::string& name,
                                        wire::Value::Type type) -> wire::Resource& {
      wire::Resource& resource = *list.Add();
      resource.set_name(name);
      resource.set_type(type);
      if (format.allocation_role)
        resource.mutable_allocation_info()->set_role(*format.allocation_role);
      if (!format.refined) {
        resource.set_role(whose);
      } else if (whose != kAnyRole) {
        auto& reservation = *resource.add_reservations();
        reservation.set_type(wire::Resource::ReservationInfo::STATIC);
        reservation.set_role(whose);
      }
      return resource;
    };
    for (const auto& [name, amount] : part.scalars)
      add(name, wire::Value::SCALAR).mutable_scalar()->set_value(FromThousandths(amount));
    if (part.ports.empty()) continue;
    wire::Value::Ranges& ranges = *add("ports", wire::Value::RANGES).mutable_ranges();
    for (const auto& [first, last] : part.ports.ranges()) {
      wire::Value::Range& range = *ranges.add_range();
      range.set_begin(first);
      range.set_end(last);
    }
  }
}

}  // namespace berth::mesos
