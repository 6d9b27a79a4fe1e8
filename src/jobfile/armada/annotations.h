// Lets an Armada job use berth's own features, through annotations.
#pragma once

#include "pod/armada_job.h"

namespace berth {

// Converts the job as FromArmadaJob does, and then applies each annotation "berth/NAME" as the job
// flag --NAME. Flags that read the client's files or environment are refused, and so are those for
// which a pod spec has a field.
Result<v1::JobSpec> FromAnnotatedJob(api::JobSubmitRequestItem item, bool with_deadline);

}  // namespace berth
