#pragma once

#include "api/yarn/door.h"
#include "net/router.h"

namespace berth::yarn {

// The REST API, the page that clients look for, and the way to each application's own pages.
// `settings` must outlive them.
Routes RestRoutes(const Door& door, const Settings& settings, Time start_time);

}  // namespace berth::yarn
