#include "core/admin/users.h"

#include <fmt/ranges.h>

#include <set>

#include "core/admin/queues.h"
#include "core/admin/reservations.h"
#include "core/admin/tokens.h"
#include "core/schedules/schedules.h"
#include "model/users.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"
#include "model/window_rules.h"

namespace berth {
namespace {

constexpr size_t kMaxUsersWithSettings = 100'000;

// Sorts the names, and leaves out repetitions and the group that every user is in.
std::set<std::string> DistinctGroups(const google::protobuf::RepeatedPtrField<std::string>& names) {
  std::set<std::string> groups(names.begin(), names.end());
  groups.erase(kEveryone);
  return groups;
}

Status SetUserGroups(const v1::UpdateUserRequest::Groups& wanted, v1::User& user) {
  RETURN_IF_ERROR(CheckCount("groups", wanted.names_size()));
  for (const std::string& group : wanted.names())
    RETURN_IF_ERROR(Within("groups", ValidateSubject(group)));
  user.clear_groups();
  for (const std::string& group : DistinctGroups(wanted.names())) user.add_groups(group);
  user.set_groups_are_set(true);
  return Ok();
}

Status CheckHasNoJobs(const Model& model, const std::string& name) {
  if (model.footprint().Of(name).jobs == 0) return Ok();
  // The footprint counts many members of an array as one job.
  int64_t jobs = 0;
  model.state().ForEachJob([&](const Job& job) {
    if (!job.IsSettled() && job.shared().owner == name) jobs += job.count;
  });
  return Error(Code::kFailedPrecondition,
               "{0} still has {1} queued, running or stopping; wait, or use 'berth cancel --user "
               "{0}'. To lock them out at once, use 'berth token revoke'",
               name, Plural(jobs, "job"));
}

// Takes the user out of the queue's permissions. Returns whether any named them.
bool DropPermissionsOf(const std::string& user, v1::Queue& queue) {
  const auto is_user = [&](const v1::Permission::Subject& subject) {
    return !subject.is_group() && subject.name() == user;
  };
  bool was_named = false;
  for (v1::Permission& permission : std::exchange(*queue.mutable_permissions(), {})) {
    auto& subjects = *permission.mutable_subjects();
    const auto dropped = std::remove_if(subjects.begin(), subjects.end(), is_user);
    was_named = was_named || dropped != subjects.end();
    subjects.erase(dropped, subjects.end());
    if (!subjects.empty()) *queue.add_permissions() = std::move(permission);
  }
  return was_named;
}

Status NoSuchUser(const State& state, const std::string& name) {
  std::vector<std::string_view> names;
  state.users.ForEach([&](const auto& user) { names.emplace_back(user->name()); });
  state.tokens.ForEach([&](const auto& token) {
    if (!token->facts().user().empty()) names.emplace_back(token->facts().user());
  });
  return Error(Code::kNotFound, "there is no user {} with tokens, settings or permissions{}",
               Quoted(name), Suggestion(name, names));
}

}  // namespace

Status ChangeUser(Recorder& recorder, const Policy& policy, const v1::UpdateUserRequest& change,
                  const std::string& author) {
  RETURN_IF_ERROR(Within("name", ValidateUserName(change.name(), policy.reserved_user_prefixes)));
  if (!change.has_queue() && !change.has_groups())
    return Invalid("there is nothing to change; give a queue or groups");
  const State& state = recorder.state();
  if (state.users.size() >= kMaxUsersWithSettings && state.users.Find(change.name()) == nullptr) {
    return Error(Code::kFailedPrecondition, "{} users have settings, which is the limit",
                 kMaxUsersWithSettings);
  }
  v1::User user = SettingsOfUser(state.users, change.name());
  if (change.has_queue()) user.set_queue(change.queue() == kDefaultQueue ? "" : change.queue());
  if (!user.queue().empty()) RETURN_IF_ERROR(FindQueue(state, user.queue()).status());
  if (change.has_groups()) RETURN_IF_ERROR(SetUserGroups(change.groups(), user));
  recorder.Control(author, [&](stored::ControlEvent& event) { *event.mutable_user_set() = user; });
  return Ok();
}

Result<v1::RemoveUserResponse> DeleteUser(Recorder& recorder, const std::string& name,
                                          const std::string& author) {
  RETURN_IF_ERROR(Within("name", ValidateSubject(name)));
  RETURN_IF_ERROR(CheckHasNoJobs(recorder.model(), name));
  const State& state = recorder.state();
  std::vector<std::string> tokens;
  state.tokens.ForEach([&](const auto& token) {
    if (token->facts().user() == name) tokens.push_back(token->facts().id());
  });
  // Whoever gets the name next must not inherit the permissions. A closed queue takes no jobs, and
  // goes by itself.
  std::vector<v1::Queue> queues;
  state.queues.ForEach([&](const Queue& queue) {
    v1::Queue settings = *queue.settings;
    if (!settings.closed() && DropPermissionsOf(name, settings))
      queues.push_back(std::move(settings));
  });
  const bool had_reservations =
      DropReservationSubject(recorder, std::string(kUserSubject) + name, author);
  const std::vector<stored::Schedule> schedules = SchedulesOf(state, name);
  if (!had_reservations && tokens.empty() && queues.empty() && schedules.empty() &&
      state.users.Find(name) == nullptr)
    return NoSuchUser(state, name);

  v1::RemoveUserResponse removed;
  removed.set_revoked_tokens(std::ssize(tokens));
  removed.set_removed_schedules(std::ssize(schedules));
  for (const stored::Schedule& schedule : schedules) DeleteSchedule(recorder, schedule.facts());
  for (const std::string& id : tokens) BERTH_CHECK(RemoveToken(recorder, id, author).ok());
  for (const v1::Queue& queue : queues) {
    removed.add_queues(queue.name());
    recorder.Control(author,
                     [&](stored::ControlEvent& event) { *event.mutable_queue_set() = queue; });
  }
  recorder.Control(author, [&](stored::ControlEvent& event) { event.set_user_deleted(name); });
  return removed;
}

Status CheckIsNobodysDefault(const State& state, const std::string& queue) {
  std::vector<std::string_view> users;
  state.users.ForEach([&](const auto& user) {
    if (user->queue() == queue) users.emplace_back(user->name());
  });
  if (users.empty()) return Ok();
  return Error(Code::kFailedPrecondition,
               "queue '{0}' is the default queue of {1}{2}; choose another with 'berth user update "
               "{1} --queue QUEUE'",
               queue, users.front(),
               users.size() > 1 ? " and " + Plural(std::ssize(users) - 1, "other user") : "");
}

Status CheckTokenGroups(const State& state, const v1::Token& token) {
  const auto* groups = FindUserGroups(state.users, token.user());
  if (groups == nullptr || token.groups().empty() ||
      DistinctGroups(*groups) == DistinctGroups(token.groups()))
    return Ok();
  return Error(Code::kFailedPrecondition,
               "the groups of {0} are set for all of their tokens ({1}); leave the groups out, or "
               "change them with 'berth user update {0} --group GROUP'",
               token.user(), groups->empty() ? "none" : fmt::to_string(fmt::join(*groups, ", ")));
}

}  // namespace berth
