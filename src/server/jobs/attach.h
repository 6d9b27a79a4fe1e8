// Attaching to a running job: its input, signals and `berth exec`. The RPC is called Talk.
#pragma once

#include "net/rpc/method.h"
#include "server/server.h"

namespace berth {

// Forwards one request to the node of the job's live run, and gives the node's answer as a single
// message. Only the job's owner or an administrator may attach.
OpenedSource<v1::TalkResponse> OpenAttach(Server& server, const Caller& caller,
                                          const v1::TalkRequest& request, const Waker& wake);

}  // namespace berth
