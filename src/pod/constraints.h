#pragma once

#include "pod/pod_spec.h"

namespace berth {

// Reads nodeName, nodeSelector, the required node affinity and tolerations. Errors start with the
// field.
Status ReadConstraints(const kube::PodSpec& pod, v1::JobSpec& spec);

}  // namespace berth
