// The rules for JobSpec.notify.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "berth/v1/types.pb.h"
#include "model/policy.h"

namespace berth {

// Part of ValidateSpec.
Status ValidateNotify(const v1::Notify& notify);

// Why some of the notices that `spec` asks for would never be sent. Empty if all would be. The spec
// must have its queue's defaults. The result is a constant.
std::string_view WhyNoticesLack(const Policy& policy, const v1::JobSpec& spec);

// Warns of a notice or a signal that is to come longer before the time limit than the job may run.
// Empty if there is none. The spec must have its queue's defaults.
std::string WarnOfLongLeads(const v1::JobSpec& spec);

bool AsksFor(const v1::Notify& notify, v1::NoticeEvent event);

// How long after its start a run with this time limit causes the notice that the limit is near.
Duration TimeUntilNotice(const v1::Notify& notify, Duration time_limit);

}  // namespace berth
