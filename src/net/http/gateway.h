// Serves RPC methods over HTTP as JSON. Parameters in the path and the query set the request's
// fields of the same names. A stream has one object per line, each with a "result"; after a failure
// the last has an "error" instead.
#pragma once

#include <string>

#include "net/http/router.h"
#include "net/rpc/method.h"

namespace berth {

// A route that behaves as Go's grpc-gateway does, with the Go dialect of
// text/proto_json/dialects.h. Unknown keys in a request are ignored, and listed in a Warning
// header.
Route GatewayRoute(std::string verb, std::string pattern, Method method);

// A POST route with the native JSON of text/proto_json/native.h. Every error has the form
// {"error":{"code":"not_found","message":"…"}}.
Route NativeRoute(std::string pattern, Method method);

}  // namespace berth
