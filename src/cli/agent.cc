#include "base/logging.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/kubernetes_flags.h"
#include "cli/node_flags.h"
#include "cli/stop_signal.h"
#include "model/requirements.h"

namespace berth::cli {
namespace {

class AgentCommand final : public Command {
 public:
  Manual manual() const override {
    return {.usage = "agent [flags]",
            .about =
                "Offers this machine, or a Kubernetes cluster, to a server, and reconnects "
                "whenever it\n"
                "has to. Stopping or killing the agent ends no job.",
            .examples =
                "BERTH_TOKEN=... berth agent --server head:50051\n"
                "berth agent --kubernetes --executor east --namespace batch\n"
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
         Store(simulated_, Between(1, limits::kNodesPerAgent))},
        {"kubernetes", "", "Offers the nodes of a cluster instead, and runs jobs as pods.",
         Store(on_kubernetes_)}};
    return Join({own, node_.options(), KubernetesOptions(kubernetes_)});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    RETURN_IF_ERROR(ApplyConfig(flags, config_, options()));
    RETURN_IF_ERROR(CheckKinds(flags));
    ASSIGN_OR_RETURN(const Endpoint server, Endpoint::Find(server_));
    PrepareToRunLong();
    StopSignal stop;
    if (kubernetes_.like.kubernetes().namespaces().empty())
      kubernetes_.like.mutable_kubernetes()->add_namespaces()->set_name(kDefaultNamespace);
    const StateFolder state = StateFolder::Choose(server_.state);
    ASSIGN_OR_RETURN(
        Agent::Parts parts,
        on_kubernetes_ ? node_.Prepare(state, kubernetes_)
                       : node_.Prepare(state, simulated_ > 0 ? "simulated" : "hosts", simulated_));
    parts.dial = DialOverGrpc(server);
    parts.on_fatal = [&](const Status& status) { stop.Raise(status); };
    LogInfo("offering {}{} to {}", simulated_ > 0 ? Plural(simulated_, "node") + " like " : "",
            on_kubernetes_ ? "the cluster " + parts.launcher->whole_executor() : node_.Describe(),
            server.address.ToString());
    const Agent agent(std::move(parts));
    RETURN_IF_ERROR(stop.Await().status);
    return 0;
  }

 private:
  Status CheckKinds(const Flags& flags) {
    if (on_kubernetes_) {
      for (const char* name :
           {"simulate", "name", "cpus", "memory", "gpus", "resource", "ports", "reserve", "machine",
            "images", "advertise", "health-check", "health-interval"}) {
        if (flags.Has(name))
          return Misuse(fmt::format(
              "--{} cannot go with --kubernetes, whose nodes describe themselves", name));
      }
      return Ok();
    }
    for (const Option& option : KubernetesOptions(kubernetes_)) {
      if (flags.Has(option.name))
        return Misuse(fmt::format("--{} needs --kubernetes", option.name));
    }
    return Ok();
  }

  Endpoint::Flags server_;
  std::string config_;
  int64_t simulated_ = 0;
  bool on_kubernetes_ = false;
  kubernetes::Settings kubernetes_;
  NodeFlags node_;
};

}  // namespace

std::unique_ptr<Command> MakeAgent() { return std::make_unique<AgentCommand>(); }

}  // namespace berth::cli
