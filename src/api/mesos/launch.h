#pragma once

#include "api/mesos/offers.h"
#include "api/mesos/tasks.h"

namespace berth::mesos {

// Carries out an ACCEPT. Each task that cannot start, and each other operation, is answered with
// the cause.
void Accept(Context& context, Offers& offers, Tasks& tasks, Framework& framework,
            const Call::Accept& accept);

}  // namespace berth::mesos
