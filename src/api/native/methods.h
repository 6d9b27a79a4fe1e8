#pragma once

#include "net/rpc.h"
#include "server/server.h"

namespace berth {

// The service berth.v1.Berth, whose contract is in api.proto.
void AddNativeApi(Server& server, Services& services);

}  // namespace berth
