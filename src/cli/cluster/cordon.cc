// `berth cordon` and `berth uncordon`.
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/job_text.h"
#include "text/proto_json/native.h"

namespace berth::cli {
namespace {

class CordonCommand final : public ClientCommand {
 public:
  explicit CordonCommand(bool lifts) : lifts_(lifts) {}

  Manual manual() const override {
    if (lifts_) {
      return {.usage = "uncordon executor|node|queue NAME [flags]",
              .about = "Lifts a cordon, so that jobs start there again.",
              .examples = "berth uncordon node gpu07\nberth uncordon queue research"};
    }
    return {.usage = "cordon executor|node|queue NAME [flags]",
            .about =
                "Starts no more jobs on an executor or a node, or from a queue and its subqueues.\n"
                "Running jobs go on. New ones are accepted, and wait.",
            .examples = "berth cordon node gpu07 --reason 'new disk'\nberth cordon executor hosts"};
  }

  Options options() override {
    return Join({{{"reason", "TEXT", "Stored with your name and the time.",
                   Store(*request_.mutable_reason())},
                  JsonOption()},
                 ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    v1::CordonKind kind{};
    if (flags.operands.size() != 2 ||
        !v1::CordonKind_Parse("CORDON_KIND_" + Upper(flags.operands[0]), &kind) ||
        kind == v1::CORDON_KIND_UNSPECIFIED) {
      return UsageError("say executor, node or queue, and then its name");
    }
    request_.set_kind(kind);
    RETURN_IF_ERROR(AsUsageError(Store(*request_.mutable_name())(flags.operands[1])));
    ASSIGN_OR_RETURN(Client client, Connect());
    RETURN_IF_ERROR(lifts_ ? Lift(client) : Set(client));
    return 0;
  }

 private:
  Status Set(Client& client) const {
    ASSIGN_OR_RETURN(const v1::Cordon cordon, client.SetCordon(request_));
    if (!PrintedAsJson(cordon))
      PrintNote(fmt::format("cordoned {} {}", EnumWord(cordon.kind()), cordon.name()));
    return Ok();
  }

  Status Lift(Client& client) const {
    ASSIGN_OR_RETURN(const auto response, client.LiftCordon(request_));
    if (PrintedAsJson(response)) return Ok();
    const std::string what = EnumWord(request_.kind()) + " " + request_.name();
    PrintNote(response.lifted() ? "uncordoned " + what : what + " had no cordon of its own");
    if (const v1::Cordon& remaining = response.remaining(); response.has_remaining()) {
      PrintNote(fmt::format("warning: {} {} is still cordoned {}", EnumWord(remaining.kind()),
                            remaining.name(), DescribeCordon(remaining)));
    }
    return Ok();
  }

  bool lifts_;
  v1::CordonRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeCordon() { return std::make_unique<CordonCommand>(/*lifts=*/false); }
std::unique_ptr<Command> MakeUncordon() { return std::make_unique<CordonCommand>(/*lifts=*/true); }

}  // namespace berth::cli
