// The agent's flag --reserve ROLE:NAME=AMOUNT, which sets part of a node aside for one Mesos role.
#pragma once

#include <string_view>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth::cli {

// Parses one value of the flag into `node.reserved`. It accepts both berth's and Mesos's names of
// resources.
Status ParseReserve(std::string_view text, v1::NodeSpec& node);

// Subtracts the reserved parts from the node's capacity and ports, and assigns them the GPUs with
// the highest indexes. Call it once, after all flags have been parsed.
Status SetReservedApart(v1::NodeSpec& node);

}  // namespace berth::cli
