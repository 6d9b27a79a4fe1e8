// `berth ui`.
#include "api/web/front_end.h"
#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

class Ui final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "ui [flags]",
        .about =
            "Prints the address of the web UI. An administrator gets a link that signs them in\n"
            "once, within an hour. Others sign in there with their token.",
        .examples = "berth ui\nxdg-open $(berth ui)"};
  }

  Options options() override { return ServerOptions(); }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::ServerStatus status, client.GetStatus());
    const Result<v1::SignInCode> made = client.CreateSignInCode();
    if (made.status().code() == Code::kPermissionDenied) {
      PrintNote("sign in there with your token, which 'berth login' keeps in " +
                Endpoint::ConfigFile().string());
    } else {
      RETURN_IF_ERROR(made.status());
    }
    const Address http{client.endpoint().address().host, static_cast<uint16_t>(status.http_port())};
    Print(WebUiLink(http, status.http_is_secure(), made.ok() ? made->code() : "") + "\n");
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeUi() { return std::make_unique<Ui>(); }

}  // namespace berth::cli
