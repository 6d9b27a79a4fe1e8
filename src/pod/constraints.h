// Converts a pod's placement rules to berth's constraints.
#pragma once

#include "pod/pod_spec.h"

namespace berth {

// Reads nodeName, nodeSelector, the required node affinity and the tolerations into `spec`. An
// error message starts with the field's path.
Status ReadConstraints(const kube::PodSpec& pod, v1::JobSpec& spec);

}  // namespace berth
