#pragma once

#include "api/yarn/door.h"
#include "hadoop/ipc_server.h"

namespace berth::yarn {

// Those of clients, application masters, NodeManagers and administrators.
std::map<std::string, hadoop::IpcProtocol> Protocols(const Door& door);

// These are for the REST API too.
void Kill(Context& context, Application& application, const std::string& user,
          std::string_view remark);
Status SendSignal(Context& context, const Container& container, wire::Signal::Command command);
// As Hadoop writes it: "2026-03-01T14:00:05.250+0000".
Status SetExpiry(Context& context, Application& application, const std::string& time);

}  // namespace berth::yarn
