// Methods over HTTP, in JSON. A stream is one object to a line, each with a "result", or the last
// with an "error". The pattern's parameters and those of the query set the fields that they name.
#pragma once

#include <string>

#include "net/router.h"
#include "net/rpc.h"

namespace berth {

// As Go's grpc-gateway serves it, with the JSON of net/json_dialects.h. Keys that a request does
// not have are named in a Warning header.
Route GatewayRoute(std::string verb, std::string pattern, Method method);

// A POST, with the JSON of net/json.h. Every error is {"error":{"code":"not_found","message":"…"}}.
Route NativeRoute(std::string pattern, Method method);

}  // namespace berth
