// gRPC's standard health and reflection services.
#pragma once

#include "net/rpc/method.h"

namespace berth {

// Adds both services to `methods`. They describe the methods that are present at this call, so call
// it last. Health checks need no token.
void AddIntrospection(Methods& methods);

}  // namespace berth
