// Decodes requests to /api/v1/scheduler, and makes the checks that need no state. Thread-safe.
#pragma once

#include <variant>

#include "api/mesos/stream.h"

namespace berth::mesos {

// Returns the call if it is well-formed and has the fields that its type requires. Otherwise
// returns the HTTP error to send.
std::variant<Call, HttpResponse> ReadCall(const HttpRequest& request);

// Chooses the encoding of events from the Accept header, preferring JSON. Returns nullopt if the
// header allows neither JSON nor protobuf.
std::optional<Encoding> AcceptedEncoding(const HttpRequest& request);

// Turns an error into a plain-text HTTP response.
HttpResponse ErrorResponse(const Status& cause);

}  // namespace berth::mesos
