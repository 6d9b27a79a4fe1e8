// What the YARN front end contributes to berth's native API.
#pragma once

#include "api/yarn/dispatcher.h"
#include "server/service.h"

namespace berth::yarn {

// Adds ListApplications and KillApplication to `service`.
void AddApplicationCalls(const Dispatcher& dispatcher, Service& service);

}  // namespace berth::yarn
