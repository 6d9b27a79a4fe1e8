// Waiting for jobs to settle.
#pragma once

#include "berth/v1/api.pb.h"
#include "server/server.h"

namespace berth {

// Opens a stream of the counts of the selected jobs by state, at most ten a second. Its last
// message comes when all have settled. A job that has been retried counts as its latest retry.
OpenedSource<v1::WaitResponse> OpenWait(Server& server, const Caller& caller,
                                        const v1::WaitRequest& request, const Waker& wake);

}  // namespace berth
