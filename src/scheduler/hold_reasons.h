// Why a job is held, and so has not reached the scheduler.

#pragma once

#include <string>

#include "berth/v1/scheduling.pb.h"
#include "model/state.h"

namespace berth {

// "job 12", "job 12_3" or "the job set 'shards'".
std::string NameTarget(const Dependency& dependency);

// Both are for the record's first member.
std::string ExplainHold(const State& state, const Job& job);
v1::Explanation DetailHold(const State& state, const Job& job);

}  // namespace berth
