// --reserve ROLE:NAME=AMOUNT.
#pragma once

#include <string_view>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth::cli {

// Notes it in `node.reserved`. It takes berth's names of resources, and Mesos's.
Status ParseReserve(std::string_view text, v1::NodeSpec& node);

// Takes the reserved parts out of the node's capacity and ports, and gives them its last GPUs.
Status SetReservedApart(v1::NodeSpec& node);

}  // namespace berth::cli
