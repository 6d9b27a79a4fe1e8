// The services and ingresses that an Armada job asks for, as Kubernetes objects.
#pragma once

#include "base/status.h"
#include "compat/armada/job.pb.h"

namespace berth {

// Validates the ports of the item's services and ingresses. An error message starts with the
// field's path.
Status CheckExposure(const api::JobSubmitRequestItem& item);

// Adds the item's services and ingresses to `job`, whose ids, owner and namespace must be set. The
// item must have passed CheckExposure, and have its pod in `pod_spec`. A port is left out if no
// container declares it, or if it is bound to a host port.
void AddServicesAndIngresses(const api::JobSubmitRequestItem& item, api::Job& job);

}  // namespace berth
