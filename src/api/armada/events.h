// Translates berth's stored job events into Armada's event messages.
#pragma once

#include <vector>

#include "compat/armada/event.pb.h"
#include "views/watch/job_events.h"

namespace berth::armada {

// The most messages that TranslateEvent returns. It is part of the encoding of message ids, so
// changing it would invalidate the ids that clients have saved.
inline constexpr size_t kMaxEventsPerChange = 4;
// The reason stored for a preemption of all jobs of a queue, executor or node. TranslateEvent
// recognises such a preemption by this text.
inline constexpr const char* kBulkPreemption = "preemption requested via API";

// Wraps an Armada event that changes no state, such as JobCancellingEvent, for Core::Notify. If
// `job_id` is empty, the event applies to each job that Notify is given.
v1::Payload MakeNotice(api::EventMessage event, const std::string& job_id);

// Returns the messages that Armada's watchers get for `job`, which is one of the jobs of `subject`.
// Message ids rely on two properties: an event always translates to the same list, and the list is
// equally long for each of the event's jobs.
std::vector<api::EventMessage> TranslateEvent(const stored::JobEvent& event,
                                              const stored::Subject& subject, JobId job);

// Words a run's failure as Armada does. `reason` is berth's own description of it.
std::string DescribeFailure(const v1::RunEnd& end, const std::string& reason);

}  // namespace berth::armada
