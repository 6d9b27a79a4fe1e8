// The ACCEPT call, which turns offers into running tasks.
#pragma once

#include "api/mesos/master/offers.h"
#include "api/mesos/master/tasks.h"

namespace berth::mesos {

// Consumes the offers, starts the tasks of each LAUNCH operation as jobs, and gives back what they
// leave. A task that cannot start, and any operation other than LAUNCH, gets a status update with
// the cause.
void Accept(Context& context, Offers& offers, Tasks& tasks, Framework& framework,
            const Call::Accept& accept);

}  // namespace berth::mesos
