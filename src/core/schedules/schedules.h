// Commands on schedules. A schedule is kept in records of the state, so it outlasts a restart and a
// failover. The core knows nothing of cron lines or time zones: its caller says when a schedule is
// next due.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/limits.h"
#include "berth/stored/schedules.pb.h"
#include "core/jobs/submit.h"

namespace berth {

inline constexpr size_t kSchedulesPerUser = 100;
// For the requests of one user's schedules together, with their scripts and environments.
inline constexpr int64_t kScheduleBytesPerUser = 64 * kMiB;

// Stores a schedule that submits `request` at each firing. With `dry_run` it only checks the name
// and the limits. An owner's schedule is never replaced: that is kAlreadyExists.
Result<v1::Schedule> AddSchedule(Recorder& recorder, stored::Schedule schedule,
                                 const v1::SubmitRequest& request, bool dry_run);

// Carries out the firing for which `due`, as read from a view, waits, and makes `next` the time of
// the following one. The jobs are stored in the same commit. It does nothing if that firing has
// happened, or the schedule has gone, so it is safe to repeat. An error in `command` is stored as
// the reason why the firing was refused.
void RunFiring(Recorder& recorder, const Policy& policy, const v1::Schedule& due, Time next,
               Result<SubmitCommand> command);

// The jobs that the schedule has submitted go on.
void DeleteSchedule(Recorder& recorder, const v1::Schedule& schedule);

// These read any state, on any thread. The lists are in order of owner and name.
std::optional<stored::Schedule> FindSchedule(const State& state, const std::string& owner,
                                             const std::string& name);
std::vector<stored::Schedule> SchedulesOf(const State& state, const std::string& owner);
std::vector<stored::Schedule> AllSchedules(const State& state);
// The schedule must be in `state`.
v1::SubmitRequest RequestOfSchedule(const State& state, const v1::Schedule& schedule);
// Fails if a schedule submits to the queue, because its firings would be refused without it.
Status CheckNoScheduleUses(const State& state, const std::string& queue);

}  // namespace berth
