#pragma once

#include <optional>

#include "berth/stored/events.pb.h"
#include "compat/armada/control_plane.pb.h"

namespace berth {

// Nothing for what Armada has no event for: queues, retry policies, tokens, and nodes' cordons.
std::optional<controlplaneevents::Event> ToControlPlaneEvent(const stored::ControlEvent& event);

}  // namespace berth
