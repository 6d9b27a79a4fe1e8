// `berth agent`.
#include "base/logging.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/admin/kubernetes_flags.h"
#include "cli/admin/node_flags.h"
#include "cli/command.h"
#include "cli/stop_signal.h"
#include "model/jobs/requirements.h"
#include "pod/namespaces.h"
#include "text/field.h"
#include "text/proto_json/dialects.h"

namespace berth::cli {
namespace {

// The longest pause between attempts to connect, given several servers. It is short because each
// attempt tries only one server, and another may have become the leader.
constexpr Duration kPauseAmongServers = std::chrono::milliseconds(250);
constexpr Duration kJoinPollInterval = std::chrono::milliseconds(100);

class AgentCommand final : public Command {
 public:
  Manual manual() const override {
    return {
        .usage = "agent [flags]",
        .about =
            "Offers this machine, or a Kubernetes cluster, to a server, and reconnects "
            "whenever it\n"
            "has to. Stopping or killing the agent ends no job.",
        .examples =
            "berth agent --server head:50051 --join TOKEN    # from 'berth token create --agent'\n"
            "berth agent --kubernetes --executor east --namespace batch\n"
            "berth agent --simulate 1000 --cpus 64"};
  }

  Options options() override {
    const Options own = {
        {"server", "HOST:PORT",
         "Or a list with commas. Default: BERTH_SERVER, the one it has joined, or that of the "
         "state folder.",
         Store(server_.server)},
        {"token", "TOKEN", "Prefer BERTH_TOKEN or the config file, which other users cannot see.",
         Store(server_.token)},
        {"join", "TOKEN",
         "As --token, and keeps it with the server, so that the next start needs neither.",
         Store(server_.token)},
        {"ca", "FILE",
         "The authority of the server's certificate. Default: BERTH_CA, or as the token says.",
         Store(server_.ca)},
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
    const StateFolder state = StateFolder::Choose(server_.state);
    if (server_.server.empty() && !GetEnv("BERTH_SERVER") && Exists(state.joined())) {
      RETURN_IF_ERROR(ReadOptionsFile(state.joined(), options()));
      RETURN_IF_ERROR(flags.ApplyTo(options()));
      RETURN_IF_ERROR(ApplyConfig(flags, config_, options()));
    }
    RETURN_IF_ERROR(CheckKinds(flags));
    ASSIGN_OR_RETURN(const Endpoint server, Endpoint::Find(server_));
    PrepareLongRunningProcess();
    StopSignal stop;
    if (kubernetes_.node_template.kubernetes().namespaces().empty())
      kubernetes_.node_template.mutable_kubernetes()->add_namespaces()->set_name(kDefaultNamespace);
    ASSIGN_OR_RETURN(
        Agent::Options parts,
        on_kubernetes_ ? node_.Prepare(state, kubernetes_)
                       : node_.Prepare(state, simulated_ > 0 ? "simulated" : "hosts", simulated_));
    parts.dial = DialOverGrpc(server);
    parts.servers = server;
    if (server.size() > 1) parts.max_reconnect_delay = kPauseAmongServers;
    parts.on_fatal = [&](const Status& status) { stop.Raise(status); };
    LogInfo("offering {}{} to {}", simulated_ > 0 ? Plural(simulated_, "node") + " like " : "",
            on_kubernetes_ ? "the cluster " + parts.launcher->whole_executor() : node_.Describe(),
            server.ToString());
    Agent agent(std::move(parts));
    std::optional<StopSignal::Cause> stop_cause;
    for (bool is_joining = flags.Has("join"); is_joining && !stop_cause;
         stop_cause = stop.Await({})) {
      is_joining = !agent.AwaitWelcome(kJoinPollInterval).ok();
      if (!is_joining) RETURN_IF_ERROR(SaveJoinConfig(state, server));
    }
    RETURN_IF_ERROR((stop_cause ? *stop_cause : stop.Await()).status);
    return 0;
  }

 private:
  // Saves the server and the token in the state folder, so that later starts need no flags.
  Status SaveJoinConfig(const StateFolder& state, const Endpoint& server) const {
    std::string text = fmt::format("server: {}\ntoken: {}\n", JsonString(server.ToString()),
                                   JsonString(server.token()));
    if (!node_.executor().empty())
      text += fmt::format("executor: {}\n", JsonString(node_.executor()));
    if (!server_.ca.empty())
      text += fmt::format("ca: {}\n", JsonString(std::filesystem::absolute(server_.ca).string()));
    RETURN_IF_ERROR(ReplaceFile(state.joined(), text));
    LogInfo("joined; from now on 'berth agent' needs no server or token");
    return Ok();
  }

  Status CheckKinds(const Flags& flags) {
    if (on_kubernetes_) {
      for (const char* name :
           {"simulate", "name", "cpus", "memory", "gpus", "resource", "ports", "reserve", "machine",
            "images", "advertise", "health-check", "health-interval", "shared-account",
            "keeper-unit", "max-processes", "tmp-dir"}) {
        if (flags.Has(name))
          return UsageError(fmt::format(
              "--{} cannot go with --kubernetes, whose nodes describe themselves", name));
      }
      return Ok();
    }
    for (const Option& option : KubernetesOptions(kubernetes_)) {
      if (flags.Has(option.name))
        return UsageError(fmt::format("--{} needs --kubernetes", option.name));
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
