#include "core/admin/reservations.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <vector>

#include "base/limits.h"
#include "core/admin/queues.h"
#include "core/admin/reservation_nodes.h"
#include "model/validation/names.h"
#include "model/window_rules.h"

namespace berth {
namespace {

constexpr size_t kMaxReservations = 1000;
// Allows for a client's clock, and for the time that its request took.
constexpr Duration kLateStartAllowed = std::chrono::minutes(5);

Status CheckReservationName(const State& state, const std::string& name) {
  RETURN_IF_ERROR(Within("name", ValidateIdentifier(name)));
  if (name == kNoReservation)
    return Invalid("name: '{}' stands for no reservation; choose another", name);
  if (const auto* other = state.windows.Find(name)) {
    return Error(Code::kAlreadyExists,
                 "there is already a {}; choose another name, or change it with --replace",
                 TitleOf((*other)->record));
  }
  if (state.windows.size() < kMaxReservations) return Ok();
  return Error(Code::kFailedPrecondition, "there are {} reservations, which is the limit",
               kMaxReservations);
}

// The window that the request replaces, or null if it makes a new one.
Result<const Window*> FindReplaced(const State& state, const v1::ReserveRequest& request) {
  if (request.replace()) return FindWindow(state, request.name());
  RETURN_IF_ERROR(CheckReservationName(state, request.name()));
  return nullptr;
}

Status SetReservedTimes(const v1::ReserveRequest& request, const Window* old, Time now,
                        v1::Reservation& out) {
  const int64_t latest_us = Micros(now) + 1000 * limits::kDurationMs;
  RETURN_IF_ERROR(ValidateAmount("start_time_us", request.start_time_us(), latest_us));
  RETURN_IF_ERROR(ValidateAmount("end_time_us", request.end_time_us(), latest_us));
  RETURN_IF_ERROR(ValidateAmount("duration_ms", request.duration_ms(), limits::kDurationMs));
  if ((request.end_time_us() == 0) == (request.duration_ms() == 0))
    return Invalid("end: give either a time or a duration above 0");
  const Time asked = request.start_time_us() == 0 ? now : FromMicros(request.start_time_us());
  const bool keeps_start = old != nullptr && asked == old->start;
  if (!keeps_start && asked < now - kLateStartAllowed)
    return Invalid("start: {} is in the past", FormatTime(asked));
  const Time start = keeps_start ? asked : std::max(asked, now);
  const Time end = request.end_time_us() != 0
                       ? FromMicros(request.end_time_us())
                       : start + std::chrono::milliseconds(request.duration_ms());
  if (end < now) return Invalid("end: {} is in the past", FormatTime(end));
  if (end <= start)
    return Invalid("end: {} is not after the start, {}", FormatTime(end), FormatTime(start));
  out.set_start_time_us(Micros(start));
  out.set_end_time_us(Micros(end));
  return Ok();
}

Status CheckReservationSubject(const State& state, const std::string& subject) {
  if (subject.starts_with(kQueueSubject))
    return FindQueue(state, subject.substr(kQueueSubject.size())).status();
  for (const std::string_view prefix : {kUserSubject, kGroupSubject}) {
    if (subject.starts_with(prefix)) return ValidateSubject(subject.substr(prefix.size()));
  }
  return Invalid("{} is not user:NAME, group:NAME or queue:NAME", Quoted(subject));
}

Status SetReservedSubjects(const State& state, const v1::ReserveRequest& request,
                           v1::Reservation& out) {
  if (request.subjects().empty() != request.maintenance())
    return Invalid("say either whom the nodes are for, or that it is for maintenance");
  RETURN_IF_ERROR(CheckCount("subjects", request.subjects_size()));
  const std::set<std::string> subjects(request.subjects().begin(), request.subjects().end());
  for (const std::string& subject : subjects)
    RETURN_IF_ERROR(Within("for", CheckReservationSubject(state, subject)));
  out.mutable_subjects()->Add(subjects.begin(), subjects.end());
  return Ok();
}

// The groups that the user's settings and tokens name. An identity provider may know of more.
std::vector<std::string> StoredGroupsOf(const State& state, const std::string& user) {
  std::vector<std::string> groups;
  const auto add = [&](const auto& more) { groups.insert(groups.end(), more.begin(), more.end()); };
  if (const auto* settings = state.users.Find(user)) add((*settings)->groups());
  state.tokens.ForEach([&](const auto& token) {
    if (token->facts().user() == user) add(token->facts().groups());
  });
  return groups;
}

// A job does not record which subject admitted it, so its owner may be in any group that is
// dropped.
Status CheckKeepsWaitingJobs(const State& state, const Window& old, const v1::Reservation& next) {
  std::vector<std::string> dropped;
  std::ranges::set_difference(old.record.subjects(), next.subjects(), std::back_inserter(dropped));
  if (dropped.empty()) return Ok();
  std::set<std::pair<std::string_view, std::string_view>> seen;
  Status verdict;
  state.ScanJobs(JobId(), [&](const Job& job) {
    const Template& shared = job.shared();
    if (!WaitsFor(old, job) || !seen.emplace(shared.owner, shared.queue).second) return true;
    const std::vector<std::string> groups = StoredGroupsOf(state, shared.owner);
    const auto admits = [&](const std::string& subject) {
      return SubjectAdmits(subject, {shared.owner, groups, shared.queue});
    };
    const auto lost = std::ranges::find_if(dropped, [&](const std::string& subject) {
      return subject.starts_with(kGroupSubject) || admits(subject);
    });
    if (lost == dropped.end() || std::ranges::any_of(next.subjects(), admits)) return true;
    verdict = Error(Code::kFailedPrecondition,
                    "for: job {0} of {1} waits in the {2}, which would no longer be for them; keep "
                    "{3}, or first cancel the job or use 'berth update {0} --reservation none'",
                    job.id().number, shared.owner, TitleOf(next), *lost);
    return false;
  });
  return verdict;
}

}  // namespace

Result<v1::Reservation> Reserve(Recorder& recorder, const Presence& presence,
                                const v1::ReserveRequest& request, const std::string& author) {
  const State& state = recorder.state();
  ASSIGN_OR_RETURN(const Window* old, FindReplaced(state, request));
  RETURN_IF_ERROR(Within("reason", ValidateText(request.reason())));
  v1::Reservation reservation;
  reservation.set_name(request.name());
  // No job may have the id of a maintenance window.
  const bool keeps_id = old != nullptr && (old->IsMaintenance() || !request.maintenance());
  reservation.set_id(keeps_id ? old->id() : state.last_window_id + 1);
  reservation.set_reason(request.reason());
  reservation.set_author(author);
  reservation.set_create_time_us(Micros(recorder.time()));
  RETURN_IF_ERROR(SetReservedTimes(request, old, recorder.time(), reservation));
  RETURN_IF_ERROR(SetReservedSubjects(state, request, reservation));
  if (keeps_id) RETURN_IF_ERROR(CheckKeepsWaitingJobs(state, *old, reservation));
  ASSIGN_OR_RETURN(const std::set<std::string> nodes,
                   ChooseNodesToReserve(recorder.model(), presence, request, Window(reservation)));
  reservation.mutable_nodes()->Add(nodes.begin(), nodes.end());
  if (request.dry_run()) return reservation;
  recorder.Control(
      author, [&](stored::ControlEvent& event) { *event.mutable_reservation_set() = reservation; });
  return reservation;
}

Result<v1::Reservation> Unreserve(Recorder& recorder, const std::string& name,
                                  const std::string& author) {
  ASSIGN_OR_RETURN(const Window* window, FindWindow(recorder.state(), name));
  v1::Reservation removed = window->record;
  recorder.Control(
      author, [&](stored::ControlEvent& event) { event.set_reservation_deleted(removed.name()); });
  return removed;
}

bool DropReservationSubject(Recorder& recorder, const std::string& subject,
                            const std::string& author) {
  bool was_named = false;
  const auto windows = recorder.state().windows;  // A copy, because the loop changes the state.
  windows.ForEach([&](const auto& window) {
    if (std::ranges::count(window->record.subjects(), subject) == 0) return;
    was_named = true;
    v1::Reservation rest = window->record;
    rest.mutable_subjects()->erase(
        std::find(rest.subjects().begin(), rest.subjects().end(), subject));
    recorder.Control(author, [&](stored::ControlEvent& event) {
      // Without subjects it would be a maintenance window.
      if (rest.subjects().empty()) return event.set_reservation_deleted(rest.name());
      *event.mutable_reservation_set() = rest;
    });
  });
  return was_named;
}

}  // namespace berth
