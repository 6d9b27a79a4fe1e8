// Conditions, which `berth status` shows: whether work can run, and if not, why.
#pragma once

#include "berth/v1/api.pb.h"
#include "model/view.h"

namespace berth {

v1::Condition MakeCondition(v1::Phase phase, std::string_view message);

// The condition as far as nodes decide it: active if some node is ready and not cordoned, in
// maintenance if every ready node is cordoned, and otherwise waiting. `noun` is what the message
// calls a node. With `launched_by`, only the nodes of that front end count.
v1::Condition NodesCondition(const View& view, std::string_view noun,
                             std::optional<std::string_view> launched_by = std::nullopt);

}  // namespace berth
