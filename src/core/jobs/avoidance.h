// Makes jobs avoid the nodes on which they cannot run. A job never avoids the last node that could
// hold it. For gangs, see AvoidFaultyNodes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// The job's template, changed to avoid these nodes. Nothing if no other node could hold the job.
std::optional<stored::Template> TemplateAvoiding(const State& state, const Policy& policy,
                                                 const Job& job,
                                                 std::span<const std::string> nodes);

// Makes the queued members of array `number` avoid these nodes. False if it changed no member.
bool AvoidNodesForArray(Recorder& recorder, const Policy& policy, uint64_t number,
                        std::span<const std::string> nodes);

}  // namespace berth
