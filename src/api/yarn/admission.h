// The cap on application masters, which could otherwise take all the room and wait for ever.
//
// The masters of a queue hold at most a share of what it can have. Those of the queues above it,
// and of the whole cluster, hold at most half, or that share if it is more. One alone is never too
// much.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

// For its current attempt, which is held back if it has yet to get a master. Neither starts others.
void Enter(Context& context, Application& application);
void Leave(Context& context, Application& application);

// Lets masters ask for room, as far as the cap allows.
void AdmitMasters(Context& context);

// Nodes, queues or cordons have changed. Once the totals show that, the masters that have no
// container yet are looked at again. The asks of those that run are, with each of their calls.
void ReviewMasters(Context& context);

// For an application that is ACCEPTED.
std::string WhyItWaits(Context& context, const Application& application);

}  // namespace berth::yarn
