// Mesos's names for berth's things.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "compat/mesos/scheduler.pb.h"
#include "model/state.h"
#include "net/address.h"

namespace berth::mesos {

namespace wire = ::mesos::v1;
using Call = wire::scheduler::Call;
using Event = wire::scheduler::Event;
using Capability = wire::FrameworkInfo::Capability;

// That of the API which is served. Clients choose features by it.
inline constexpr const char* kMesosVersion = "1.11.0";
inline constexpr const char* kMasterId = "berth";
// As a framework's role, the queue "default". On a resource, that it is not reserved.
inline constexpr const char* kAnyRole = "*";

std::string QueueOf(const std::string& role);
std::string AgentIdOf(NodeId node);
std::optional<NodeId> NodeOf(std::string_view agent_id);
// For the ids that frameworks choose.
Status ValidateId(std::string_view id);

bool IsTerminal(wire::TaskState state);
wire::MasterInfo DescribeMaster(const Address& address);
// The node's labels and its executor, by name. A number is a scalar.
google::protobuf::RepeatedPtrField<wire::Attribute> AttributesOf(const v1::NodeSpec& node);
Event MakeEvent(Event::Type type);

}  // namespace berth::mesos
