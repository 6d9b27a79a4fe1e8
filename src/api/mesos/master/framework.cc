#include "api/mesos/master/framework.h"

#include "base/limits.h"
#include "model/validation/names.h"

namespace berth::mesos {
namespace {

constexpr size_t kMaxInfoBytes = 64 * kKiB;

bool Has(const wire::FrameworkInfo& info, Capability::Type capability) {
  return std::ranges::count(info.capabilities(), capability, &Capability::type) > 0;
}

}  // namespace

bool Framework::Has(Capability::Type capability) const { return mesos::Has(info, capability); }

std::string Framework::Sharer() const {
  return fmt::format("{} ({})", record.owner(), info.name());
}

std::vector<std::string> RolesOf(const wire::FrameworkInfo& info) {
  if (!Has(info, Capability::MULTI_ROLE)) return {info.role()};
  return {info.roles().begin(), info.roles().end()};
}

Status ValidateFramework(const Call::Subscribe& subscribe) {
  const wire::FrameworkInfo& info = subscribe.framework_info();
  if (info.ByteSizeLong() > kMaxInfoBytes ||
      static_cast<size_t>(info.roles_size()) > limits::kListEntries ||
      static_cast<size_t>(info.capabilities_size()) > limits::kListEntries)
    return Invalid("framework_info: it is above the limit of {} bytes, or of {} entries in a list",
                   kMaxInfoBytes, limits::kListEntries);
  if (!info.id().value().empty()) RETURN_IF_ERROR(Within("id", ValidateId(info.id().value())));
  RETURN_IF_ERROR(Within("name", ValidateText(info.name())));
  if (!(info.failover_timeout() >= 0))
    return Invalid("failover_timeout: {} is negative", info.failover_timeout());
  if (Has(info, Capability::MULTI_ROLE) ? info.has_role() : !info.roles().empty())
    return Invalid("with the capability MULTI_ROLE set only 'roles', and without it only 'role'");
  std::set<std::string> roles;
  for (const std::string& role : RolesOf(info)) {
    RETURN_IF_ERROR(Within("role", ValidateQueueName(QueueOf(role))));
    if (!roles.insert(role).second) return Invalid("roles: {} is listed twice", Quoted(role));
  }
  for (const std::string& role : subscribe.suppressed_roles()) {
    if (!roles.contains(role))
      return Invalid("suppressed_roles: {} is not one of its roles", Quoted(role));
  }
  return Ok();
}

}  // namespace berth::mesos
