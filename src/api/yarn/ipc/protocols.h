// The Hadoop IPC protocols that the ResourceManager serves, all on one port.
#pragma once

#include "api/yarn/dispatcher.h"
#include "hadoop/ipc_server.h"

namespace berth::yarn {

// Returns the protocols for clients, ApplicationMasters, NodeManagers and administrators, by their
// Java class names. Every method runs on the core's thread, and replies after the commit.
std::map<std::string, hadoop::IpcProtocol> Protocols(const Dispatcher& dispatcher);

}  // namespace berth::yarn
