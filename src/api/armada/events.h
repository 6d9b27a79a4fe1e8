// Stored job events as Armada's.
#pragma once

#include <vector>

#include "compat/armada/event.pb.h"
#include "views/job_events.h"

namespace berth::armada {

inline constexpr size_t kMostEventsPerChange = 4;
// The reason that a preemption on a queue, executor or node is given.
inline constexpr const char* kBulkPreemption = "preemption requested via API";

// For Core::Notify: an event that changes nothing. Without `job_id` it is about the subject's jobs.
v1::Payload MakeNotice(api::EventMessage event, const std::string& job_id);

// What Armada's watchers hear of one job of the subject. Message ids count on it that the same
// event always gives the same list, and an equally long one for each of its jobs.
std::vector<api::EventMessage> TranslateEvent(const stored::JobEvent& event,
                                              const stored::Subject& subject, JobId job);

// Why a run failed, as Armada words it. `reason` is berth's own.
std::string DescribeFailure(const v1::RunEnd& end, const std::string& reason);

}  // namespace berth::armada
