#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "net/json_dialects.h"

namespace berth::cli {
namespace {

class Config final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "config armada [flags]",
            .about =
                "Prints a config with which armadactl, and Armada's other Go clients, use this "
                "server.\nIt holds your token.",
            .examples = "(umask 077; berth config armada > ~/.armadactl.yaml)"};
  }

  Options options() override { return ServerOptions(); }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands != std::vector<std::string>{"armada"})
      return Misuse("name the client: armada");
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::ServerStatus status, client.GetStatus());
    const Endpoint& server = client.endpoint();
    const Address http{server.address.host, static_cast<uint16_t>(status.http_port())};
    Print(fmt::format(
        "currentContext: berth\ncontexts:\n  berth:\n    armadaUrl: {}\n    armadaRestUrl: {}\n    "
        "forceNoTls: true\n",
        JsonString(server.address.ToString()), JsonString("http://" + http.ToString())));
    if (!server.token.empty())
      Print(fmt::format("    basicAuth:\n      username: berth\n      password: {}\n",
                        JsonString(server.token)));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeConfig() { return std::make_unique<Config>(); }

}  // namespace berth::cli
