// Keeping work off the nodes where it cannot run. It is never kept off the last node that could
// hold it. For gangs, see AvoidFaultyNodes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// The job's template, changed to keep off these nodes. Nothing if no other will do.
std::optional<stored::Template> AwayFrom(const State& state, const Policy& policy, const Job& job,
                                         std::span<const std::string> nodes);

// Does that to the queued members of an array. False if it has changed none.
bool KeepArrayOff(Recorder& recorder, const Policy& policy, uint64_t number,
                  std::span<const std::string> nodes);

}  // namespace berth
