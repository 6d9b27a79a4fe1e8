#pragma once

#include "berth/v1/api.pb.h"
#include "server/server.h"

namespace berth {

// The output of a run, fetched from its node as fast as it is pulled.
OpenedSource<v1::LogsResponse> OpenLogs(Server& server, const Caller& caller,
                                        const v1::LogsRequest& request, const Waker& wake);

}  // namespace berth
