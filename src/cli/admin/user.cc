// `berth user`.
#include <fmt/ranges.h>

#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "jobfile/job_options.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

namespace berth::cli {
namespace {

std::string QueueOfUser(const v1::User& user) {
  return user.queue().empty() ? std::string(kDefaultQueue) : user.queue();
}

std::string GroupsOfUser(const v1::UserStatus& status) {
  const v1::User& user = status.user();
  return fmt::to_string(
      fmt::join(user.groups_are_set() ? user.groups() : status.token_groups(), ","));
}

class UserCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "user [list]\nuser update NAME [flags]",
        .about =
            "Lists the users who have tokens or settings, or changes a user's settings. A change\n"
            "applies at once, also to the tokens that they have. Unless you are an administrator,\n"
            "you see only yourself, and can change only your queue.",
        .examples =
            "berth user\nberth user update ana --queue vision --group lab --group oncall\n"
            "berth user update ana --queue default --group none"};
  }

  Options options() override {
    const Options own = {
        {"queue", "QUEUE", "The queue of their jobs that name none.",
         Checked(ValidateQueueName, [this](auto name) { request_.set_queue(name); })},
        {"group", "NAME", "Replaces all their groups. Can be repeated. 'none' leaves them none.",
         [this](std::string_view text) { return AddGroups(text); }, "", true},
        JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    const std::string verb = flags.operands.empty() ? "list" : flags.operands[0];
    RETURN_IF_ERROR(CheckUsage(verb, flags));
    ASSIGN_OR_RETURN(Client client, Connect());
    RETURN_IF_ERROR(verb == "list" ? List(client) : Update(client, flags.operands[1]));
    return 0;
  }

 private:
  Status AddGroups(std::string_view text) {
    v1::UpdateUserRequest::Groups& groups = *request_.mutable_groups();
    for (const std::string_view group : Split(text, ',')) {
      RETURN_IF_ERROR(ValidateSubject(group));
      if (group == "none") {
        says_none_ = true;
      } else {
        groups.add_names(std::string(group));
      }
    }
    return says_none_ && !groups.names().empty() ? Invalid("'none' cannot go with a group") : Ok();
  }

  Status CheckUsage(const std::string& verb, const Flags& flags) const {
    const bool changes = request_.has_queue() || request_.has_groups();
    if (verb == "list") {
      if (flags.operands.size() > 1) return UsageError("list takes only flags");
      return changes ? UsageError("--queue and --group are for update") : Ok();
    }
    if (verb != "update")
      return UsageError(
          "say list or update; see also 'berth token create' and 'berth remove user'");
    if (flags.operands.size() != 2) return UsageError("name one user");
    if (!changes) return UsageError("say what to change, with --queue or --group");
    return AsUsageError(ValidateSubject(flags.operands[1]));
  }

  Status List(Client& client) const {
    ASSIGN_OR_RETURN(const v1::ListUsersResponse list, client.ListUsers());
    if (PrintedAsJson(list)) return Ok();
    Table table({"USER", "QUEUE", "TOKENS", "GROUPS"});
    for (const v1::UserStatus& status : list.users()) {
      table.Add({status.user().name(), QueueOfUser(status.user()), std::to_string(status.tokens()),
                 GroupsOfUser(status)});
    }
    table.Print();
    return Ok();
  }

  Status Update(Client& client, const std::string& name) {
    request_.set_name(name);
    ASSIGN_OR_RETURN(const v1::UserStatus status, client.UpdateUser(request_));
    if (PrintedAsJson(status)) return Ok();
    const std::string groups = GroupsOfUser(status);
    PrintNote(fmt::format("{} has the default queue '{}', and {}", name, QueueOfUser(status.user()),
                          groups.empty() ? "no groups" : "the groups " + groups));
    // The name may be misspelt. It is not refused, because users of an OIDC issuer have no tokens.
    if (status.tokens() == 0 && client.WhoAmI().value_or(v1::Identity()).user() != name)
      PrintNote(fmt::format("{0} has no token yet; see 'berth token create --user {0}'", name));
    return Ok();
  }

  v1::UpdateUserRequest request_;
  bool says_none_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeUser() { return std::make_unique<UserCommand>(); }

}  // namespace berth::cli
