// The native front end.
#pragma once

#include "net/rpc/method.h"
#include "server/server.h"

namespace berth {

// Adds the service berth.v1.Berth, whose contract is in api.proto. Call before adding other front
// ends, which replace some of its methods.
void AddNativeApi(Server& server, Services& services);

}  // namespace berth
