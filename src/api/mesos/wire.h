// Aliases for Mesos's protobuf types, and conversions between Mesos's names and ids and berth's.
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

// The Mesos version whose API berth serves. Clients choose features by it.
inline constexpr const char* kMesosVersion = "1.11.0";
inline constexpr const char* kMasterId = "berth";
// As a framework's role, "*" stands for the queue "default". On a resource it means unreserved.
inline constexpr const char* kAnyRole = "*";

std::string QueueOf(const std::string& role);
std::string AgentIdOf(NodeId node);
// The inverse of AgentIdOf. Returns nullopt for an id of any other form.
std::optional<NodeId> NodeOf(std::string_view agent_id);
// Validates an id that a framework chooses: a framework id or a task id.
Status ValidateId(std::string_view id);

bool IsTerminal(wire::TaskState state);
wire::MasterInfo DescribeMaster(const Address& address);
// Returns the node's labels and its executor as agent attributes, sorted by name. A value that is a
// number becomes a SCALAR, and any other becomes TEXT.
google::protobuf::RepeatedPtrField<wire::Attribute> AttributesOf(const v1::NodeSpec& node);
Event MakeEvent(Event::Type type);

}  // namespace berth::mesos
