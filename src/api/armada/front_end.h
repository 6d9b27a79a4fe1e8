// The entry point of the Armada front end. docs/armada.md lists where it differs from Armada.
#pragma once

#include "server/server.h"

namespace berth {

// Adds Armada's gRPC services, their REST routes and its metrics. `server` must outlive `services`.
void AddArmadaApi(Server& server, Services& services);

}  // namespace berth
