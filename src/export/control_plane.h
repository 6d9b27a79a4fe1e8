// Translates berth's control events into Armada's control-plane events.
#pragma once

#include <optional>

#include "berth/stored/events.pb.h"
#include "compat/armada/control_plane.pb.h"

namespace berth {

// Returns nullopt where Armada has no such event: for changes to queues, retry policies and tokens,
// and for cordons of nodes.
std::optional<controlplaneevents::Event> ToControlPlaneEvent(const stored::ControlEvent& event);

}  // namespace berth
