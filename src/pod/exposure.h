// The services and ingresses that an Armada job asks for, as Kubernetes objects.
#pragma once

#include "base/status.h"
#include "compat/armada/job.pb.h"

namespace berth {

// Errors start with the field.
Status CheckExposure(const api::JobSubmitRequestItem& item);

// Adds them to `job`, which has its ids, owner and namespace. The item must pass CheckExposure, and
// have `pod_spec`. Ports that no container declares, or that are the host's, are left out.
void Expose(const api::JobSubmitRequestItem& item, api::Job& job);

}  // namespace berth
