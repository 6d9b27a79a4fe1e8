// What a reservation or a maintenance window means for the runs on its nodes, and for the jobs that
// name it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/status.h"
#include "berth/stored/events.pb.h"
#include "model/state.h"

namespace berth {

// The prefixes of a reservation's subjects.
inline constexpr std::string_view kUserSubject = "user:";
inline constexpr std::string_view kGroupSubject = "group:";
inline constexpr std::string_view kQueueSubject = "queue:";

// In place of a reservation's name, this says that a job has none.
inline constexpr std::string_view kNoReservation = "none";

// "reservation 'class'" or "maintenance window 'firmware'".
std::string TitleOf(const v1::Reservation& reservation);

// kNotFound if there is none. The pointer is valid until the state next changes.
Result<const Window*> FindWindow(const State& state, const std::string& name);
// The reservation that a job with these constraints runs in. Null if it has none, or that is over.
const Window* FindOwnWindow(const State& state, const v1::Constraints& constraints);

// Whether the job is queued, and is to run in this reservation.
bool WaitsFor(const Window& window, const Job& job);
// It visits every job.
int64_t CountWaitingFor(const State& state, const Window& window);

// Someone who wants to run a job in a reservation.
struct Applicant {
  std::string_view user;
  std::span<const std::string> groups;  // kEveryone need not be among them.
  std::string_view queue;               // The job's.
};
// Whether one subject of a reservation names the user, a group, or the queue or an ancestor.
bool SubjectAdmits(std::string_view subject, const Applicant& applicant);
// kPermissionDenied if no subject of the reservation admits the applicant. It passes for an unknown
// name and for a maintenance window, which the core refuses with a better error.
Status CheckReservationAdmits(const State& state, const std::string& name,
                              const Applicant& applicant);

// `node` is EXECUTOR/NAME.
bool WindowHasNode(const Window& window, const std::string& node);
// The window that has the node now or next, or null.
const Window* NextWindowOn(const State& state, const std::string& node);

// The next four are about a job with a live run on one of the window's nodes.

// Whether the run must be gone by the start, and has not yet been told to stop.
bool MustLeave(const Window& window, const Job& job);
// Whether it must leave, and its time limit does not end by the start.
bool IsHitBy(const Window& window, const Job& job);
// When a run that must leave is preempted. For one that is hit, see Window::StopTime.
Time StopTimeFor(const Window& window, const Job& job);
// When the run is predicted to end. Zero if there is no prediction, or the run has outlived it.
Time PredictedEndOfRun(const Job& job, Time now);

// What is recorded for the runs that are preempted to clear the nodes.
stored::Preempted PreemptionFor(const v1::Reservation& reservation);

}  // namespace berth
