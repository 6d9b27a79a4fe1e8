// The calls of application masters. `id` is that of the caller's token.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

Result<wire::RegisterMasterResponse> RegisterMaster(Context& context, const wire::AttemptId& id,
                                                    const wire::RegisterMasterRequest& request);
// It schedules before it answers, so that room which is free comes with this very answer.
Result<wire::AllocateResponse> Allocate(Context& context, const wire::AttemptId& id,
                                        const wire::AllocateRequest& request);
Result<wire::Done> FinishMaster(Context& context, const wire::AttemptId& id,
                                const wire::FinishMasterRequest& request);

wire::ResourceTypes ResourceTypes();

}  // namespace berth::yarn
