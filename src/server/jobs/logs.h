// Streaming a run's output from its node.
#pragma once

#include "berth/v1/api.pb.h"
#include "server/server.h"

namespace berth {

// Opens a stream of a run's output. The caller must own the job or be allowed to watch it. Chunks
// are fetched from the node only as fast as the stream is read.
OpenedSource<v1::LogsResponse> OpenLogs(Server& server, const Caller& caller,
                                        const v1::LogsRequest& request, const Waker& wake);

}  // namespace berth
