// Starts ApplicationMasters on NodeManagers, as Hadoop's AMLauncher does.
#pragma once

#include "api/yarn/dispatcher.h"

namespace berth::yarn {

// Calls startContainers on the NodeManager, which must be within `allowed_networks`, and reports a
// failure to the ResourceManager. Blocks on the network, so it must not run on the core's thread.
void StartMaster(const Dispatcher& dispatcher, const Networks& allowed_networks,
                 const AmLaunch& launch);

}  // namespace berth::yarn
