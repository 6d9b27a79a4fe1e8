// The web application proxy, which serves each application's tracking URL, /proxy/APPLICATION_ID/.
#pragma once

#include "api/yarn/dispatcher.h"
#include "net/http/router.h"

namespace berth::yarn {

// Returns the proxy's route. A caller must be allowed to watch the application. `settings` must
// outlive the route.
Route ProxyRoute(const Dispatcher& dispatcher, const Settings& settings);

}  // namespace berth::yarn
