// The methods of the native API for reservations and maintenance windows.
#include <algorithm>
#include <set>

#include "api/native/calls.h"
#include "auth/permissions.h"
#include "base/os/system.h"
#include "model/window_rules.h"
#include "views/queries/describe_reservations.h"

namespace berth::native {
namespace {

// The users and groups that tokens, users' settings and queues' permissions name, as subjects.
std::set<std::string> KnownSubjects(const State& state, const Caller& caller) {
  std::set<std::string> known;
  const auto add = [&](const std::string& user, const auto& groups) {
    known.insert(std::string(kUserSubject) + user);
    for (const std::string& group : groups) known.insert(std::string(kGroupSubject) + group);
  };
  add(caller.user, caller.groups);
  add(UserName(), std::vector<std::string>{kEveryone});
  state.users.ForEach([&](const auto& user) { add(user->name(), user->groups()); });
  state.tokens.ForEach(
      [&](const auto& token) { add(token->facts().user(), token->facts().groups()); });
  state.queues.ForEach([&](const Queue& queue) {
    for (const v1::Permission& permission : queue.settings->permissions()) {
      for (const v1::Permission::Subject& one : permission.subjects())
        known.insert(std::string(one.is_group() ? kGroupSubject : kUserSubject) + one.name());
    }
  });
  return known;
}

// A misspelt name would keep the nodes idle for the whole time.
Status CheckSubjectsAreKnown(const State& state, const Caller& caller,
                             const v1::ReserveRequest& request) {
  std::set<std::string> known = KnownSubjects(state, caller);
  if (const auto* old = state.windows.Find(request.name()))
    known.insert((*old)->record.subjects().begin(), (*old)->record.subjects().end());
  for (const std::string& subject : request.subjects()) {
    // The core checks queues, and what is of no known form.
    if (!subject.starts_with(kUserSubject) && !subject.starts_with(kGroupSubject)) continue;
    if (known.contains(subject)) continue;
    // Only administrators may list users.
    std::vector<std::string_view> names;
    if (caller.Has(Right::kAdminister)) names.assign(known.begin(), known.end());
    return Error(Code::kNotFound,
                 "for: no token, user or queue permission names {}, so make it known first, as "
                 "with 'berth user update NAME --group GROUP'{}",
                 Quoted(subject), Suggestion(subject, names));
  }
  return Ok();
}

int64_t CountWaitingByName(const State& state, const std::string& name) {
  const auto* window = state.windows.Find(name);
  return window != nullptr ? CountWaitingFor(state, **window) : 0;
}

Result<v1::ReservationOutlook> ReserveFor(Core& core, const v1::ReserveRequest& request,
                                          const Caller& caller) {
  const State& state = core.state();
  RETURN_IF_ERROR(CheckRight(caller, Right::kPreemptAnyJobs));
  RETURN_IF_ERROR(CheckSubjectsAreKnown(state, caller, request));
  const bool releases = request.replace() && request.maintenance();
  const int64_t released = releases ? CountWaitingByName(state, request.name()) : 0;
  ASSIGN_OR_RETURN(const v1::Reservation made, core.Reserve(request, caller.user));
  // The core stops no run before this command has returned, so the list is whole.
  const Window window(made);
  const std::vector<const Window*> windows = {&window};
  v1::ReservationOutlook outlook =
      DescribeReservations(state, core.policy(), windows, ViewerOf(state, caller),
                           FromMicros(made.create_time_us()))
          .reservations(0);
  outlook.set_released_jobs(released);
  if (request.dry_run()) outlook.mutable_reservation()->clear_id();
  return outlook;
}

Result<v1::UnreserveResponse> UnreserveFor(Core& core, const v1::UnreserveRequest& request,
                                           const std::string& author) {
  v1::UnreserveResponse response;
  response.set_released_jobs(CountWaitingByName(core.state(), request.name()));
  ASSIGN_OR_RETURN(*response.mutable_reservation(), core.Unreserve(request.name(), author));
  return response;
}

Result<v1::ListReservationsResponse> ListReservationsFor(
    Server& server, const Caller& caller, const v1::ListReservationsRequest& request) {
  const auto view = server.feed().view();
  const State& state = view->state;
  std::vector<const Window*> windows;
  if (request.name().empty()) {
    state.windows.ForEach([&](const auto& window) { windows.push_back(window.get()); });
  } else {
    ASSIGN_OR_RETURN(windows.emplace_back(), FindWindow(state, request.name()));
  }
  std::ranges::stable_sort(windows, {}, &Window::start);
  return DescribeReservations(state, *view->scheduler.policy, windows, ViewerOf(state, caller),
                              WallNow());
}

}  // namespace

void AddReservationCalls(Service& service) {
  service.Command<v1::ReserveRequest, v1::ReservationOutlook>("Reserve", ReserveFor);
  service.Command<v1::UnreserveRequest, v1::UnreserveResponse>("Unreserve", UnreserveFor);
  service.Query("ListReservations", ListReservationsFor);
  service.Allow(Right::kCordonNodes, {"Reserve", "Unreserve"});
  service.Allow(Right::kUse, {"ListReservations"});
}

}  // namespace berth::native
