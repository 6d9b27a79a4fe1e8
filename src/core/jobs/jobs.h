// Commands on jobs that have been submitted. Each takes the jobs in these ranges that it applies
// to, passes over the rest, and returns how many jobs it changed.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "core/nodes/agents.h"

namespace berth {

// The parts of the ranges that have not settled and that match now. Jobs that were selected from a
// view may have moved on since.
std::vector<JobRange> StillMatching(const State& state, std::span<const JobRange> ranges,
                                    const std::function<bool(const Job&)>& matches);

// A gang that waits cannot start without a member, so it is cancelled whole.
int64_t CancelJobs(Recorder& recorder, Agents& agents, std::span<const JobRange> ranges,
                   const std::string& author, const std::string& reason);

// Cancels them, and gives their runs no grace, not even those that were leaving already.
int64_t KillJobs(Recorder& recorder, Agents& agents, std::span<const JobRange> ranges,
                 const std::string& author, const std::string& reason);

// What is left of it, if anything is.
int64_t CancelGang(Recorder& recorder, Agents& agents, const std::string& key,
                   const std::string& author, const std::string& reason);

int64_t PreemptJobs(Recorder& recorder, Agents& agents, std::span<const JobRange> ranges,
                    const std::string& author, const std::string& reason);

int64_t ReprioritizeJobs(Recorder& recorder, std::span<const JobRange> ranges,
                         const std::string& author, int32_t priority);

// See stored::Notice.
int64_t NotifyOfJobs(Recorder& recorder, std::span<const JobRange> ranges,
                     const std::string& author, const v1::Payload& payload);

}  // namespace berth
