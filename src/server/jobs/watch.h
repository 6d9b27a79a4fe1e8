// Streaming the events of jobs.
#pragma once

#include "berth/v1/api.pb.h"
#include "server/server.h"

namespace berth {

// Opens a stream of the selected jobs' events, in the order of the log. Each message has a cursor
// from which a later watch can resume. Returns kOutOfRange for a cursor that the log does not
// cover.
OpenedSource<v1::WatchResponse> OpenWatch(Server& server, const Caller& caller,
                                          const v1::WatchRequest& request, const Waker& wake);

}  // namespace berth
