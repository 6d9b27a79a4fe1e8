// The Hadoop IPC protocols that the ResourceManager serves, all on one port.
#pragma once

#include "api/yarn/door.h"
#include "hadoop/ipc_server.h"

namespace berth::yarn {

// Returns the protocols for clients, ApplicationMasters, NodeManagers and administrators, by their
// Java class names. Every method runs on the core's thread, and replies after the commit.
std::map<std::string, hadoop::IpcProtocol> Protocols(const Door& door);

// These are for the REST API too.
void Kill(Context& context, Application& application, const std::string& user,
          std::string_view remark);
Status SendSignal(Context& context, const Container& container, wire::Signal::Command command);
// As Hadoop writes it: "2026-03-01T14:00:05.250+0000".
Status SetExpiry(Context& context, Application& application, const std::string& time);

}  // namespace berth::yarn
