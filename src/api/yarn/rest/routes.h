// The routes of the ResourceManager's web port.
#pragma once

#include "api/yarn/dispatcher.h"
#include "net/http/router.h"

namespace berth::yarn {

// Returns the REST API below /ws/v1/cluster, the web application proxy, and the page /cluster,
// which clients probe. `settings` must outlive the routes.
Routes RestRoutes(const Dispatcher& dispatcher, const Settings& settings, Time start_time);

}  // namespace berth::yarn
