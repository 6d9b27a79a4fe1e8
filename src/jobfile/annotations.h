#pragma once

#include "pod/armada_job.h"

namespace berth {

// FromArmadaJob, and then the annotations "berth/NAME", each as the job flag --NAME. Those that
// read the client's files or surroundings, or that a pod spec has a field for, are refused.
Result<v1::JobSpec> FromAnnotatedJob(api::JobSubmitRequestItem item, bool with_deadline);

}  // namespace berth
