// Methods over HTTP, as Go's grpc-gateway serves them with the JSON of net/json_dialects.h. A
// stream is one object to a line. Keys that a request does not have are named in a Warning header.
#pragma once

#include <string>

#include "net/router.h"
#include "net/rpc.h"

namespace berth {

// The pattern's parameters and those of the query set the fields that they name.
Route GatewayRoute(std::string verb, std::string pattern, Method method);

}  // namespace berth
