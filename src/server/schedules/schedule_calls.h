// Making, listing and removing schedules on behalf of a caller.
#pragma once

#include "server/server.h"

namespace berth {

// Whether any job of the request sets JobSpec.every.
bool AsksForSchedule(const v1::SubmitRequest& request);

// Makes a schedule of the request, if the caller could submit its jobs now. Replies on any thread,
// once the schedule is on disk.
void SubmitSchedule(Server& server, const Caller& caller, const v1::SubmitRequest& request,
                    Reply<v1::SubmitResponse> reply);

// Callers see a schedule if they would see all of its jobs.
Result<v1::ListSchedulesResponse> ListSchedulesFor(Server& server, const Caller& caller,
                                                   const v1::ListSchedulesRequest& request);

// Callers may remove a schedule if they could cancel all of its jobs. Runs on the core's thread.
Result<v1::Schedule> UnscheduleFor(Core& core, const v1::UnscheduleRequest& request,
                                   const Caller& caller);

}  // namespace berth
