#pragma once

#include "api/yarn/door.h"

namespace berth::yarn {

// Has the NodeManager start a master, and tells the resource manager if it cannot. Blocks.
void StartMaster(const Door& door, const Networks& admitted, const Launch& launch);

}  // namespace berth::yarn
