#pragma once

#include "net/rpc.h"
#include "server/server.h"

namespace berth {

// Passes a v1::TalkRequest to the node of the job's live run, and its answer back.
OpenedSource<v1::TalkResponse> OpenTalk(Server& server, const Caller& caller,
                                        const v1::TalkRequest& request, const Waker& wake);

}  // namespace berth
