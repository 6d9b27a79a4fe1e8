// The checks of a request to /api/v1/scheduler that need no state.
#pragma once

#include <variant>

#include "api/mesos/stream.h"

namespace berth::mesos {

// A call that is whole, or the refusal.
std::variant<Call, HttpResponse> ReadCall(const HttpRequest& request);

// Of the events, by the Accept header. Nothing if it allows neither.
std::optional<Encoding> AcceptedEncoding(const HttpRequest& request);

HttpResponse Refusal(const Status& cause);

}  // namespace berth::mesos
