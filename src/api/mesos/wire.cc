#include "api/mesos/wire.h"

#include <arpa/inet.h>

#include "base/strings.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

namespace berth::mesos {
namespace {

constexpr std::string_view kAgentPrefix = "berth-S";
constexpr size_t kMaxIdBytes = 255;

}  // namespace

std::string QueueOf(const std::string& role) {
  return role == kAnyRole ? std::string(kDefaultQueue) : role;
}

std::string AgentIdOf(NodeId node) { return fmt::format("{}{}", kAgentPrefix, node); }

std::optional<NodeId> NodeOf(std::string_view agent_id) {
  if (!agent_id.starts_with(kAgentPrefix)) return std::nullopt;
  return ParseInteger<NodeId>(agent_id.substr(kAgentPrefix.size()));
}

Status ValidateId(std::string_view id) {
  if (id.empty() || id.size() > kMaxIdBytes)
    return Invalid("it must have from 1 to {} bytes", kMaxIdBytes);
  const auto is_forbidden = [](unsigned char c) {
    return std::iscntrl(c) != 0 || c == '/' || c == '\\';
  };
  if (id == "." || id == ".." || std::ranges::any_of(id, is_forbidden))
    return Invalid("{} cannot be '.' or '..', or hold a slash or a control character", Quoted(id));
  return ValidateText(id);
}

bool IsTerminal(wire::TaskState state) {
  return state != wire::TASK_STAGING && state != wire::TASK_STARTING &&
         state != wire::TASK_RUNNING && state != wire::TASK_KILLING;
}

wire::MasterInfo DescribeMaster(const Address& address) {
  wire::MasterInfo info;
  in_addr ip{};
  if (inet_pton(AF_INET, address.host.c_str(), &ip) == 1)
    info.mutable_address()->set_ip(address.host);
  info.set_id(kMasterId);
  info.set_ip(ip.s_addr);
  info.set_port(address.port);
  info.set_pid("master@" + address.ToString());
  info.set_hostname(address.host);
  info.set_version(kMesosVersion);
  info.mutable_address()->set_hostname(address.host);
  info.mutable_address()->set_port(address.port);
  return info;
}

google::protobuf::RepeatedPtrField<wire::Attribute> AttributesOf(const v1::NodeSpec& node) {
  std::map<std::string, std::string> labels(node.labels().begin(), node.labels().end());
  labels.emplace(kExecutorLabel, node.executor());
  google::protobuf::RepeatedPtrField<wire::Attribute> attributes;
  for (const auto& [name, value] : labels) {
    wire::Attribute& attribute = *attributes.Add();
    attribute.set_name(name);
    // A value counts as a number only if it prints back unchanged, so "1.10" and "007" stay text.
    const auto number = ParseDouble(value);
    if (number && fmt::format("{}", *number) == value) {
      attribute.set_type(wire::Value::SCALAR);
      attribute.mutable_scalar()->set_value(*number);
    } else {
      attribute.set_type(wire::Value::TEXT);
      attribute.mutable_text()->set_value(value);
    }
  }
  return attributes;
}

Event MakeEvent(Event::Type type) {
  Event event;
  event.set_type(type);
  return event;
}

}  // namespace berth::mesos
