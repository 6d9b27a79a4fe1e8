#pragma once

#include "net/rpc.h"

namespace berth {

// Adds gRPC's own services, health and reflection, which describe the methods that are there now.
// The health checks need no token.
void AddIntrospection(Methods& methods);

}  // namespace berth
