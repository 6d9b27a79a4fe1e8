// What the YARN front end contributes to berth's native API.
#pragma once

#include "api/yarn/door.h"
#include "server/service.h"

namespace berth::yarn {

// Adds ListApplications and KillApplication to `service`.
void AddApplicationCalls(const Door& door, Service& service);

}  // namespace berth::yarn
