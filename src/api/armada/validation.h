// Armada's submit validation: what Armada refuses although berth could run it.
#pragma once

#include "compat/armada/job.pb.h"
#include "model/policy.h"

namespace berth::armada {

// An error starts with the path of the field at fault.
Status ValidateItem(const api::JobSubmitRequestItem& item, const Policy& policy);

}  // namespace berth::armada
