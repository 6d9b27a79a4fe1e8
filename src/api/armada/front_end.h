#pragma once

#include "server/server.h"

namespace berth {

// Armada's gRPC services, their REST routes and its metrics. docs/armada.md has what differs.
void AddArmadaApi(Server& server, Services& services);

}  // namespace berth
