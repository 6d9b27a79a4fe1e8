#include <csignal>

#include "api/armada/front_end.h"
#include "api/mesos/front_end.h"
#include "api/native/methods.h"
#include "api/web/front_end.h"
#include "api/yarn/front_end.h"
#include "base/logging.h"
#include "base/system.h"
#include "cli/command.h"
#include "cli/detachment.h"
#include "cli/serve_flags.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "server/agent_session.h"
#include "server/standby.h"
#include "views/describe.h"

namespace berth::cli {
namespace {

constexpr Duration kPatienceWithOwnAgent = std::chrono::seconds(30);
// How often a server of a shared store looks whether its part has changed.
constexpr Duration kTurnCheck = std::chrono::milliseconds(50);
constexpr Duration kOwnAgentPause = std::chrono::milliseconds(250);

// A server's process. With SQLite it leads from start to end; with PostgreSQL it takes turns.
class ServerProcess {
 public:
  ServerProcess(ServeFlags& settings, const Flags& flags, Detachment& detachment)
      : settings_(settings),
        flags_(flags),
        detachment_(detachment),
        stop_(settings.config.empty() ? std::vector{SIGINT, SIGTERM}
                                      : std::vector{SIGINT, SIGTERM, SIGHUP}) {}

  Status Run() {
    ASSIGN_OR_RETURN(claim_, Premises::Claim(folder_));
    settings_.server.residents = {mesos_.resident()};
    if (settings_.yarn.listens) settings_.server.residents.push_back(yarn_.resident());
    ASSIGN_OR_RETURN(premises_, Premises::Open(folder_, settings_.server,
                                               {.stop = [this] { stop_.Raise(Ok()); },
                                                .reload = [this] { return Reload(); }}));
    return settings_.server.database ? TakeTurns() : LeadAlone();
  }

 private:
  Status LeadAlone() {
    ASSIGN_OR_RETURN(Recovered recovered, Recover(folder_, settings_.server.recover_to));
    ASSIGN_OR_RETURN(const auto server,
                     Server::Open(*premises_, std::move(recovered),
                                  [this](const Status& fault) { stop_.Raise(fault); }));
    ASSIGN_OR_RETURN(const auto agent,
                     StartAgent(DialInProcess(server->engine(), server->connections())));
    // Before anyone can submit, so that the first job already finds its node.
    if (agent != nullptr) RETURN_IF_ERROR(agent->AwaitWelcome(kPatienceWithOwnAgent));
    RETURN_IF_ERROR(Listen(*server));
    RETURN_IF_ERROR(Announce(server->grpc_address(), server->http(), server.get()));
    while (Pause(std::chrono::hours(1))) {
    }
    SayGoodbye(*server);
    return *end_;
  }

  Status TakeTurns() {
    ASSIGN_OR_RETURN(const auto agent,
                     StartAgent(DialOverGrpc([this] { return premises_->FindLeader(); })));
    while (!end_) {
      ASSIGN_OR_RETURN(std::optional<Recovered> recovered, StandBy());
      if (!recovered) break;
      const Status fault = Lead(*std::move(recovered), agent.get());
      if (fault.code() == Code::kDataLoss) return fault;
      if (!fault.ok()) LogWarning("no longer leading: {}", MessageOf(fault));
    }
    return *end_;
  }

  // Nothing if the process is to end.
  Result<std::optional<Recovered>> StandBy() {
    ASSIGN_OR_RETURN(const auto standby, Standby::Open(*premises_));
    for (Duration pause{}; Pause(pause); pause = kTurnCheck) {
      ASSIGN_OR_RETURN(std::optional<Recovered> recovered, standby->Step());
      if (recovered) return recovered;
      RETURN_IF_ERROR(Announce(standby->grpc_address(), standby->http(), nullptr));
    }
    return std::nullopt;
  }

  // Until the process is to end, or else it returns why it cannot go on.
  Status Lead(Recovered recovered, Agent* agent) {
    std::mutex mutex;
    Status fault;
    ASSIGN_OR_RETURN(const auto server,
                     Server::Open(*premises_, std::move(recovered), [&](const Status& cause) {
                       const std::lock_guard lock(mutex);
                       fault.Update(cause);
                     }));
    if (const Status listening = Listen(*server); !listening.ok()) {
      end_ = listening;
      return Ok();
    }
    // If it fails for good, that ends the process.
    if (agent != nullptr && !has_announced_)
      agent->AwaitWelcome(kPatienceWithOwnAgent).IgnoreError();
    for (Duration pause{}; Pause(pause); pause = kTurnCheck) {
      RETURN_IF_ERROR(Announce(server->grpc_address(), server->http(), server.get()));
      RETURN_IF_ERROR(server->CheckLeads());
      const std::lock_guard lock(mutex);
      RETURN_IF_ERROR(fault);
    }
    SayGoodbye(*server);
    return Ok();
  }

  // Null with --no-agent.
  Result<std::unique_ptr<Agent>> StartAgent(Dial dial) {
    if (settings_.no_agent) return nullptr;
    ASSIGN_OR_RETURN(Agent::Parts parts, settings_.node.Prepare(folder_, "local", /*simulated=*/0));
    parts.dial = std::move(dial);
    if (!settings_.server.database) parts.server_folder = folder_.path();
    parts.longest_pause = kOwnAgentPause;
    parts.on_fatal = [this](const Status& fault) { stop_.Raise(fault); };
    return std::make_unique<Agent>(std::move(parts));
  }

  Status Listen(Server& server) {
    Services services;
    AddNativeApi(server, services);
    AddArmadaApi(server, services);
    AddWebUi(services);
    mesos_.AddTo(server, services);
    if (settings_.yarn.listens) RETURN_IF_ERROR(yarn_.AddTo(server, services));
    return server.Listen(std::move(services));
  }

  // False once the process is to end.
  bool Pause(Duration limit) {
    const std::optional<StopSignal::Cause> cause = stop_.Await(limit);
    if (cause && cause->signal == SIGHUP) {
      Reload().IgnoreError();
    } else if (cause) {
      end_ = cause->status;
    }
    return !end_;
  }

  Result<v1::ReloadResponse> Reload() {
    const std::lock_guard lock(reload_mutex_);
    Result<v1::ReloadResponse> done = settings_.Reload(flags_, *premises_);
    if (!done.ok()) {
      LogWarning("keeping the old settings: {}", MessageOf(done.status()));
    } else {
      LogInfo("reloaded; {}", DescribeReload(*done));
    }
    return done;
  }

  // Only the first time. `leader` is null for a standby.
  Status Announce(const Address& grpc, const HttpListener& http, const Server* leader) {
    if (std::exchange(has_announced_, true)) return Ok();
    Print(leader != nullptr ? "berth is ready.\n" : "berth is standing by.\n");
    const bool is_secure = premises_->listeners().grpc_is_secure();
    Table table;
    table.AddFact("  gRPC", (is_secure ? "https://" : "") + grpc.ToString());
    table.AddFact("  HTTP", http.ToString());
    if (leader != nullptr) {
      const bool signs_in = !settings_.no_sign_in && !settings_.server.access.no_auth;
      table.AddFact(
          "  Web",
          WebUiLink(http.server->address().ForLocalClient(), http.is_secure,
                    signs_in ? premises_->access().sign_in_codes().Issue(UserName()) : ""));
    }
    if (settings_.mesos.listens && leader != nullptr)
      table.AddFact("  Mesos", leader->http(kMesosListener).ToString());
    if (const yarn::Settings& yarn = settings_.yarn; yarn.listens) {
      table.AddFact("  YARN",
                    fmt::format("{}, REST at {}{}", yarn.address.ToString(), yarn.web.ToString(),
                                yarn.name_node ? ", once the NameNode is ready" : ""));
    }
    if (is_secure && settings_.server.listen.certificate_file.empty())
      table.AddFact("  CA", folder_.authority().string());
    table.AddFact("  State", folder_.path().string());
    if (settings_.server.database) table.AddFact("  Store", settings_.server.database->name());
    if (!settings_.no_agent) table.AddFact("  Node", settings_.node.Describe());
    if (settings_.detach) table.AddFact("  Log", folder_.server_log().string());
    table.Print();
    Flush();
    return settings_.detach ? detachment_.Finish(folder_.server_log()) : Ok();
  }

  static void SayGoodbye(Server& server) {
    v1::ServerStatus last;
    DescribeCluster(*server.feed().view(), last);
    LogInfo("stopping; {} still running", Plural(last.runs(), "job"));
    server.connections().SayGoodbye();
  }

  ServeFlags& settings_;
  const Flags& flags_;
  Detachment& detachment_;
  StopSignal stop_;
  const StateFolder folder_ = StateFolder::Choose(settings_.state);
  const MesosApi mesos_{settings_.mesos};
  const YarnApi yarn_{settings_.yarn};
  Fd claim_;
  std::unique_ptr<Premises> premises_;
  std::mutex reload_mutex_;
  bool has_announced_ = false;
  std::optional<Status> end_;
};

class Serve final : public Command {
 public:
  Manual manual() const override {
    return {
        .usage = "serve [flags]",
        .about =
            "Starts a server, and an agent that offers this machine. All state is in one folder,\n"
            "or in PostgreSQL. Stopping or killing the server ends no job.",
        .examples =
            "berth serve --detach\nberth serve --cpus 6 --memory 24G\nberth serve --host 0.0.0.0\n"
            "berth serve --config /etc/berth/server.yaml --check"};
  }

  Options options() override { return settings_.options(); }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    RETURN_IF_ERROR(settings_.Complete(flags));
    if (settings_.check) {
      Note("the settings are valid");
      return 0;
    }
    if (settings_.detach) {
      ASSIGN_OR_RETURN(const std::optional<int> code, detachment_.Fork());
      if (code) return *code;
    }
    PrepareToRunLong();
    RETURN_IF_ERROR(ServerProcess(settings_, flags, detachment_).Run());
    return 0;
  }

 private:
  static Path WorkingFolder() {
    std::error_code gone;
    return std::filesystem::current_path(gone);
  }

  ServeFlags settings_{WorkingFolder()};
  Detachment detachment_;
};

}  // namespace

std::unique_ptr<Command> MakeServe() { return std::make_unique<Serve>(); }

}  // namespace berth::cli
