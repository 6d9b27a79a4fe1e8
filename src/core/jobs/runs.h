// The life of a job after its submission: each function decides one step and records it.
#pragma once

#include <string_view>

#include "core/recorder.h"
#include "scheduler/scheduler.h"

namespace berth {

// Checks the placement, and returns the job with its new run.
const Job& LeaseRun(Recorder& recorder, const Placement& placement,
                    const v1::Rendezvous* rendezvous = nullptr);

// The job's run must be leased.
void StartRun(Recorder& recorder, const Job& job, const agent::Report& report);

// What holds for the next run, if the job is queued again.
struct NextRun {
  std::vector<std::string> avoided_nodes;
  Time not_before;  // Until then, the run that has been given up may still be running.
};

// Whether the job may go to another node if its live run has never started.
bool MayMove(const Job& job);

// The job must have a live run. A lost run or a fault of the node queues the job again, as often
// as the policy allows. So do a preemption that does not end the job, and a failure that earns a
// retry.
void EndRun(Recorder& recorder, const Job& job, int64_t start_time_us, const v1::RunEnd& end,
            const Policy& policy, NextRun next = {});

// The job must be active, and its run is the caller's to stop.
void PreemptJob(Recorder& recorder, const Job& job, std::string_view author,
                const stored::Preempted& why, bool requeue);

// The job must be queued.
void RejectJob(Recorder& recorder, const Job& job, std::string_view reason);

// The job must not have ended. Its run, if it has one, is the caller's to stop. With no author,
// `reason` is all that is said.
void CancelJob(Recorder& recorder, const Job& job, std::string_view author,
               std::string_view reason);
// The job must be queued. See Job::IsUnneeded.
void CancelUnneeded(Recorder& recorder, const Job& job, std::string_view reason);

}  // namespace berth
