// The life of a job after its submission: each function decides one step and records it.
#pragma once

#include <string_view>

#include "core/recorder.h"
#include "scheduler/scheduler.h"

namespace berth {

// Checks the placement, and returns the job with its new run.
const Job& Lease(Recorder& recorder, const Placement& placement);

// The job's run must be leased.
void StartRun(Recorder& recorder, const Job& job, int64_t start_time_us);

// The job must have a live run. A lost run queues the job again, at most `max_requeues` times, and
// so does one that was preempted without ending the job.
void EndRun(Recorder& recorder, const Job& job, int64_t start_time_us, const v1::RunEnd& end,
            int max_requeues);

// The job must be active, and its run is the caller's to stop.
void PreemptJob(Recorder& recorder, const Job& job, std::string_view author,
                const std::string& reason, bool requeue);

// The job must not have ended. Its run, if it has one, is the caller's to stop.
void CancelJob(Recorder& recorder, const Job& job, std::string_view author,
               std::string_view reason);

}  // namespace berth
