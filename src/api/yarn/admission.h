// The cap on application masters, which could otherwise take all the room and wait for ever.
//
// The masters of a queue hold at most a share of what it can have. Those of the queues above it,
// and of the whole cluster, hold at most half, or that share if it is more. A first one always
// fits.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

// For its current attempt, which is held back if it has yet to get a master. Neither starts others.
void Enter(Context& context, Application& application);
void Leave(Context& context, Application& application);

// Lets masters ask for room, as far as the cap allows.
void AdmitMasters(Context& context);

// For an application that is ACCEPTED.
std::string WhyItWaits(Context& context, const Application& application);

}  // namespace berth::yarn
