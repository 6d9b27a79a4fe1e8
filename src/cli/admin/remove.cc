// `berth remove`.
#include <fmt/ranges.h>

#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "model/validation/names.h"

namespace berth::cli {
namespace {

class RemoveCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "remove node|user NAME",
        .about =
            "Removes a node whose agent has stopped and that has no jobs, or a user who has no\n"
            "jobs left. A user loses their tokens, settings, schedules and permissions in\n"
            "queues. History and usage stay.",
        .examples = "berth remove node gpu07\nberth remove user ana"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    const std::string kind = flags.operands.empty() ? "" : flags.operands[0];
    if (kind != "node" && kind != "user")
      return UsageError("say node or user; see also 'berth cancel' and 'berth queue delete'");
    if (flags.operands.size() != 2) return UsageError("name one " + kind);
    const std::string& name = flags.operands[1];
    RETURN_IF_ERROR(AsUsageError(ValidateText(name)));
    ASSIGN_OR_RETURN(Client client, Connect());
    RETURN_IF_ERROR(kind == "node" ? RemoveNode(client, name) : RemoveUser(client, name));
    return 0;
  }

 private:
  Status RemoveNode(Client& client, const std::string& name) const {
    v1::RemoveNodeRequest request;
    request.set_name(name);
    ASSIGN_OR_RETURN(const v1::RemoveNodeResponse removed, client.RemoveNode(request));
    if (!PrintedAsJson(removed))
      PrintNote(fmt::format("removed node {}; it joins again if its agent starts", removed.name()));
    return Ok();
  }

  Status RemoveUser(Client& client, const std::string& name) const {
    v1::RemoveUserRequest request;
    request.set_name(name);
    ASSIGN_OR_RETURN(const v1::RemoveUserResponse removed, client.RemoveUser(request));
    if (PrintedAsJson(removed)) return Ok();
    std::string note =
        fmt::format("removed user {}, with {}", name, Plural(removed.revoked_tokens(), "token"));
    if (removed.removed_schedules() > 0)
      note += ", " + Plural(removed.removed_schedules(), "schedule");
    if (!removed.queues().empty())
      note += fmt::format(" and their permissions in {}", fmt::join(removed.queues(), ", "));
    PrintNote(note);
    if (removed.revoked_tokens() == 0)
      PrintNote("if they sign in through an OIDC issuer, close their account there too");
    return Ok();
  }
};

}  // namespace

std::unique_ptr<Command> MakeRemove() { return std::make_unique<RemoveCommand>(); }

}  // namespace berth::cli
