// Why a queued job has not reached the scheduler.
#pragma once

#include <optional>

#include "model/view.h"

namespace berth {

// The job must be held. If it stands for several members of an array, this answers for the first.
v1::Reason WhyHeld(const View& view, const Job& job);

// Nothing if the whole gang is ready to be scheduled.
std::optional<v1::Reason> WhyGangIsNotReady(const View& view, const Gang& gang);

// When the delay before the job's retry ends, if that is still to come.
std::optional<Time> RetryTime(const View& view, const Job& job);

// A REASON_DEPENDENCY that names the target and the outcome that is waited for.
v1::Reason DependencyReason(const Dependency& dependency);

// The lowest index among this job and the members of its array that only the cap holds.
uint32_t FirstBehindCap(const Array& array, const Job& job);
// The member just before that one, if the cap has released it and it still waits for room.
std::optional<Job> WaitingBeforeCap(const State& state, const Job& job);

}  // namespace berth
