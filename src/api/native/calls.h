// The calls of the native API that are more than a line.
#pragma once

#include "berth/v1/api.pb.h"
#include "net/rpc.h"
#include "server/server.h"
#include "server/service.h"

namespace berth::native {

void Submit(Server& server, const Caller& caller, const v1::SubmitRequest& request,
            Reply<v1::SubmitResponse> reply);
void Cancel(Server& server, const Caller& caller, const v1::CancelRequest& request,
            const Reply<v1::CancelResponse>& reply);

void Preempt(Server& server, const Caller& caller, const v1::PreemptRequest& request,
             const Reply<v1::PreemptResponse>& reply);
void Reprioritize(Server& server, const Caller& caller, const v1::ReprioritizeRequest& request,
                  const Reply<v1::ReprioritizeResponse>& reply);

void UpdateJob(Server& server, const Caller& caller, const v1::UpdateJobRequest& request,
               const Reply<v1::UpdateJobResponse>& reply);

// Blocks until the new jobs are on disk. Two calls at once could retry a job twice.
Result<v1::RetryResponse> Retry(Server& server, const Caller& caller,
                                const v1::RetryRequest& request);

void DescribeAdmitted(const Admitted& job, v1::Accepted& out);

OpenedSource<v1::WatchResponse> Watch(Server& server, const Caller& caller,
                                      const v1::WatchRequest& request, const Waker& wake);
OpenedSource<v1::WaitResponse> Wait(Server& server, const Caller& caller,
                                    const v1::WaitRequest& request, const Waker& wake);

// And WhoAmI, and signing in.
void AddTokenCalls(Service& service);
// GetJob, Explain, and those that list jobs.
void AddJobQueries(Service& service);

}  // namespace berth::native
