#pragma once

#include "api/yarn/door.h"
#include "server/service.h"

namespace berth::yarn {

// The calls of the native API that are about applications.
void AddApplicationCalls(const Door& door, Service& service);

}  // namespace berth::yarn
