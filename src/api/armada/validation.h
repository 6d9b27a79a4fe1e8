// What Armada refuses although berth could run it. Errors start with the field.
#pragma once

#include "compat/armada/job.pb.h"
#include "model/policy.h"

namespace berth::armada {

Status ValidateItem(const api::JobSubmitRequestItem& item, const Policy& policy);

}  // namespace berth::armada
