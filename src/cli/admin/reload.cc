// `berth reload`.
#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

class Reload final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "reload [flags]",
            .about =
                "Has the server read its config file, tokens and certificates again. Grants, "
                "limits on\n"
                "requests and the scheduling policy change at once. A file with an error changes "
                "nothing.",
            .examples = "berth serve --config /etc/berth/server.yaml --check && berth reload"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    ASSIGN_OR_RETURN(Client client, ConnectToOne());
    ASSIGN_OR_RETURN(const v1::ReloadResponse response, client.Reload());
    if (!PrintedAsJson(response)) PrintNote("reloaded; " + DescribeReload(response));
    return 0;
  }
};

}  // namespace

std::string DescribeReload(const v1::ReloadResponse& response) {
  std::vector<std::string> parts;
  if (!response.applied().empty())
    parts.push_back(fmt::format("in force: {}", fmt::join(response.applied(), ", ")));
  if (!response.need_restart().empty())
    parts.push_back(fmt::format("after a restart: {}", fmt::join(response.need_restart(), ", ")));
  return parts.empty() ? "no setting has changed" : fmt::to_string(fmt::join(parts, "; "));
}

std::unique_ptr<Command> MakeReload() { return std::make_unique<Reload>(); }

}  // namespace berth::cli
