// ApplicationMasterProtocol: the calls that an ApplicationMaster makes. In each, `id` is the
// attempt that the caller's AMRMToken names.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

Result<wire::RegisterMasterResponse> RegisterApplicationMaster(
    Context& context, const wire::AttemptId& id, const wire::RegisterMasterRequest& request);
// The ApplicationMaster's heartbeat. Updates its asks, and returns new and completed containers. It
// runs the scheduler before answering, so free resources are allocated within the same call. A
// repeat of the previous call gets the previous response.
Result<wire::AllocateResponse> Allocate(Context& context, const wire::AttemptId& id,
                                        const wire::AllocateRequest& request);
Result<wire::Done> FinishApplicationMaster(Context& context, const wire::AttemptId& id,
                                           const wire::FinishMasterRequest& request);

// The resource types that berth gives containers: memory and vcores.
wire::ResourceTypes ResourceTypes();

}  // namespace berth::yarn
