// `berth login`.
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "text/proto_json/dialects.h"

namespace berth::cli {
namespace {

// Keeps the previous file as FILE.old, because it may hold the only copy of a token.
Status ReplaceWithBackup(const Path& file, const std::string& text) {
  if (Exists(file) && ReadFile(file).value_or("") != text)
    RETURN_IF_ERROR(MoveFile(file, file.string() + ".old"));
  return ReplaceFile(file, text);
}

Status SaveLogin(const Endpoint& server) {
  const Path file = Endpoint::ConfigFile();
  RETURN_IF_ERROR(MakeFolder(file.parent_path(), 0700));
  std::string text = fmt::format("server: {}\ntoken: {}\n", JsonString(server.ToString()),
                                 JsonString(server.token()));
  if (!server.authority().empty()) {
    const Path authority = file.parent_path() / "ca.crt";
    RETURN_IF_ERROR(ReplaceWithBackup(authority, server.authority()));
    text += fmt::format("ca: {}\n", JsonString(authority.string()));
  }
  return ReplaceWithBackup(file, text);
}

class Login final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "login --server HOST:PORT --token TOKEN\nlogin",
        .about =
            "Checks a token, and keeps it with its server in ~/.config/berth/config.yaml. Without\n"
            "flags it says who you are.",
        .examples =
            "berth login --server head:50051 --token TOKEN    # from 'berth token create --user'"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    // The stray operand may be a token, so the message does not repeat it.
    if (!flags.operands.empty())
      return UsageError("give the server with --server, and the token with --token");
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::Identity identity, client.WhoAmI());
    if (flags.Has("server") || flags.Has("token")) RETURN_IF_ERROR(SaveLogin(client.endpoint()));
    if (PrintedAsJson(identity)) return 0;
    Table table;
    table.AddField("User", identity.user());
    table.AddField("Groups", fmt::to_string(fmt::join(identity.groups(), ", ")));
    table.AddField("Rights", fmt::to_string(fmt::join(identity.rights(), ", ")));
    table.AddField("Server", client.endpoint().ToString());
    table.Print();
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeLogin() { return std::make_unique<Login>(); }

}  // namespace berth::cli
