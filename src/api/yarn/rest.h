// The routes of the ResourceManager's web port.
#pragma once

#include "api/yarn/door.h"
#include "net/router.h"

namespace berth::yarn {

// Returns the REST API below /ws/v1/cluster, the web application proxy, and the page /cluster,
// which clients probe. `settings` must outlive the routes.
Routes RestRoutes(const Door& door, const Settings& settings, Time start_time);

}  // namespace berth::yarn
