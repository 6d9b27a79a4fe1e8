#include "base/logging.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/node_flags.h"
#include "cli/stop_signal.h"

namespace berth::cli {
namespace {

class AgentCommand final : public Command {
 public:
  Manual manual() const override {
    return {.usage = "agent [flags]",
            .about =
                "Offers this machine to a server, and reconnects whenever it has to. Stopping or\n"
                "killing the agent ends no job.",
            .examples =
                "BERTH_TOKEN=... berth agent --server head:50051\n"
                "berth agent --simulate 1000 --cpus 64"};
  }

  Options options() override {
    const Options own = {
        {"server", "HOST:PORT", "Default: BERTH_SERVER, or the server of the state folder.",
         Store(server_.server)},
        {"token", "TOKEN", "Prefer BERTH_TOKEN or the config file, which other users cannot see.",
         Store(server_.token)},
        {"state", "DIR", "Where runs and their output are kept. Default: as for serve.",
         Store(server_.state)},
        {"config", "FILE", "A YAML file whose keys are these flags. Flags win.", Store(config_)},
        {"simulate", "NODES",
         "Offers simulated nodes instead, by default of 32 CPUs and 128G each.",
         Store(simulated_, Between(1, limits::kNodesPerAgent))}};
    return Join({own, node_.options()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    RETURN_IF_ERROR(ApplyConfig(flags, config_, options()));
    ASSIGN_OR_RETURN(const Endpoint server, Endpoint::Find(server_));
    PrepareToRunLong();
    StopSignal stop;
    ASSIGN_OR_RETURN(Agent::Parts parts,
                     node_.Prepare(StateFolder::Choose(server_.state),
                                   simulated_ > 0 ? "simulated" : "hosts", simulated_));
    parts.dial = DialOverGrpc(server);
    parts.on_fatal = [&](const Status& status) { stop.Raise(status); };
    LogInfo("offering {}{} to {}", simulated_ > 0 ? Plural(simulated_, "node") + " like " : "",
            node_.Describe(), server.address.ToString());
    const Agent agent(std::move(parts));
    RETURN_IF_ERROR(stop.Await().status);
    return 0;
  }

 private:
  Endpoint::Flags server_;
  std::string config_;
  int64_t simulated_ = 0;
  NodeFlags node_;
};

}  // namespace

std::unique_ptr<Command> MakeAgent() { return std::make_unique<AgentCommand>(); }

}  // namespace berth::cli
