#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "api/armada/front_end.h"
#include "api/mesos/front_end.h"
#include "api/native/methods.h"
#include "api/yarn/front_end.h"
#include "base/logging.h"
#include "cli/command.h"
#include "cli/node_flags.h"
#include "cli/policy_flags.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "cli/yarn_flags.h"
#include "jobfile/categories_file.h"
#include "jobfile/job_options.h"
#include "server/agent_session.h"
#include "views/describe.h"

namespace berth::cli {
namespace {

constexpr Duration kPatienceWithOwnAgent = std::chrono::seconds(30);

// Moves a server to the background, once it is known to have started.
class Detachment {
 public:
  // Returns an exit code in the foreground process, and nothing in the server.
  Result<std::optional<int>> Fork() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
    const Fd heard(ends[0]);
    ready_ = Fd(ends[1]);
    const pid_t pid = fork();
    if (pid < 0) return SystemError("cannot start a process");
    if (pid == 0) {
      setsid();
      return std::nullopt;
    }
    ready_ = Fd();
    if (char byte = 0; read(heard.get(), &byte, 1) == 1) return 0;
    waitpid(pid, nullptr, 0);  // It has said what went wrong.
    return kFailure;
  }

  // Lets go of the terminal, and lets the foreground process exit.
  Status Finish(const Path& log) {
    ASSIGN_OR_RETURN(const Fd nothing, OpenFile("/dev/null", O_RDONLY));
    ASSIGN_OR_RETURN(const Fd output, OpenFile(log, O_WRONLY | O_CREAT | O_APPEND));
    Flush();
    dup2(nothing.get(), STDIN_FILENO);
    dup2(output.get(), STDOUT_FILENO);
    dup2(output.get(), STDERR_FILENO);
    if (chdir("/") != 0) return SystemError("cannot enter /");
    [[maybe_unused]] const bool heard = WriteAll(std::exchange(ready_, {}).get(), "!");
    return Ok();
  }

 private:
  Fd ready_;
};

class Serve final : public Command {
 public:
  Manual manual() const override {
    return {
        .usage = "serve [flags]",
        .about =
            "Starts a server, and an agent that offers this machine. All state is in one folder.\n"
            "Stopping or killing the server ends no job.",
        .examples =
            "berth serve --detach\nberth serve --cpus 6 --memory 24G\n"
            "berth serve --config /etc/berth.yaml"};
  }

  Options options() override {
    const Options own = {
        {"state", "DIR",
         "Default: BERTH_STATE, ~/.local/state/berth/HOSTNAME or, for root, /var/lib/berth.",
         Store(state_)},
        {"config", "FILE", "A YAML file whose keys are these flags. Flags win.", Store(config_)},
        {"detach", "", "Goes to the background once it is ready.", Store(detach_)},
        {"grpc-listen", "HOST:PORT", "For the API and agents. Default: port 50051.",
         Store(settings_.grpc_address, Address::Parse)},
        {"listen", "HOST:PORT", "For HTTP. Default: port 8080.",
         Store(settings_.http_address, Address::Parse)},
        {"mesos", "[HOST:PORT]", "Serves Mesos frameworks. Default: off, or else port 5050.",
         [this](std::string_view text) {
           mesos_.listens = text != "false";
           mesos_.address.reset();
           return text == "true" || text == "false" ? Ok()
                                                    : Store(mesos_.address, Address::Parse)(text);
         }},
        {"offer-hold", "TIME",
         "How long a framework can keep an offer from other work. Default: 2s.",
         Lasting(mesos_.offer_hold)},
        {"offer-timeout", "TIME", "When an unanswered offer is rescinded. Default: 30s.",
         Lasting(mesos_.offer_timeout)},
        {"host", "ADDRESS", "Where the default ports are opened. Default: 127.0.0.1.",
         Store(settings_.host)},
        {"insecure", "", "Allows listening beyond loopback, without encryption.",
         Store(settings_.insecure)},
        {"no-auth", "", "Asks nobody for a token. On loopback only.", Store(settings_.no_auth)},
        {"no-agent", "", "Runs no jobs on this machine.", Store(no_agent_)},
        {"node-grace", "TIME",
         "How long an agent may be away before its runs are lost. Default: 5m.",
         Lasting(settings_.policy.node_grace)},
        {"max-requeues", "N", "How often a job is queued again after a lost run. Default: 5.",
         Store(settings_.policy.max_requeues, Between(0, 1000))},
        {"max-preemptions", "N",
         "How often a job is queued again after a preemption or a drain. Default: 100.",
         Store(settings_.policy.max_preemptions, Between(0, 10'000))},
        {"node-failures", "N",
         "Takes a node out once so many jobs in a row have failed there, while others work; 0 for "
         "never. Default: 5.",
         Store(settings_.policy.node_failures, Between(0, 1'000'000))},
        {"node-rest", "TIME", "When such a node is tried again. Default: 10m.",
         Lasting(settings_.policy.node_rest)},
        {"error-categories", "FILE",
         "Rules that name the kind of each failure, in Armada's format.", Store(categories_)},
        {"default-retry-policy", "NAME", "For the queues that name none.",
         Checked(ValidateIdentifier,
                 [this](std::string name) {
                   settings_.policy.default_retry_policy = std::move(name);
                 })},
        {"max-retries", "N", "The most retries that any retry policy grants a job. Default: 5.",
         Store(settings_.policy.max_retries, Between(0, limits::kRetries))},
        {"metrics-interval", "TIME", "How often /metrics is worked out anew. Default: 5s.",
         Lasting(settings_.metrics_interval)},
        {"reported-jobs", "N", "How many ended jobs keep their scheduling report. Default: 10000.",
         Store(settings_.reported_jobs, Between(0, 10'000'000))},
        {"history-retention", "TIME", "How long finished jobs are kept. Default: 30d.",
         Lasting(settings_.retention.history)},
        {"event-retention", "TIME", "How far back a watch can start or resume. Default: 14d.",
         Lasting(settings_.retention.events)},
        {"recover-to", "ROW", "If the log is damaged, gives up the rows after this one.",
         Store(settings_.recover_to, Between(0, INT64_MAX))}};
    return Join({own, YarnOptions(yarn_), PolicyOptions(settings_.policy), node_.options()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    RETURN_IF_ERROR(ApplyConfig(flags, config_, options()));
    for (const Option& option : node_.options()) {
      if (no_agent_ && flags.Has(option.name)) {
        return Misuse(
            fmt::format("--{} is for the agent, and there is none with --no-agent", option.name));
      }
    }
    if (no_agent_ && node_.IsDescribed())
      Note("warning: with no agent, the node settings in " + config_ + " have no effect");
    for (const Option& option : YarnOptions(yarn_)) {
      if (!yarn_.listens && option.name != "yarn" && flags.Has(option.name))
        return Misuse(fmt::format("--{} has no effect without --yarn", option.name));
    }
    if (yarn_.listens) RETURN_IF_ERROR(yarn_.Complete(settings_.host));
    if (!categories_.empty()) RETURN_IF_ERROR(LoadCategories());
    if (detach_) {
      ASSIGN_OR_RETURN(const std::optional<int> code, detachment_.Fork());
      if (code) return *code;
    }
    RETURN_IF_ERROR(RunServer(StateFolder::Choose(state_)));
    return 0;
  }

 private:
  Status LoadCategories() {
    ASSIGN_OR_RETURN(const std::string bytes, ReadFile(categories_));
    IgnoredKeys ignored;
    ASSIGN_OR_RETURN(settings_.policy.error_categories,
                     ReadErrorCategories(categories_, bytes, ignored));
    if (!ignored.empty())
      Note(fmt::format("warning: {}: without effect: {}", categories_, fmt::join(ignored, ", ")));
    return Ok();
  }

  Status RunServer(const StateFolder& folder) {
    PrepareToRunLong();
    StopSignal stop;
    const auto raise = [&](const Status& status) { stop.Raise(status); };
    ASSIGN_OR_RETURN(const Fd claim, Server::Claim(folder));
    mesos_.recovery_grace = settings_.policy.node_grace;
    const MesosApi mesos_api(mesos_);
    const YarnApi yarn_api(yarn_);
    settings_.residents = {mesos_api.resident()};
    if (yarn_.listens) settings_.residents.push_back(yarn_api.resident());
    ASSIGN_OR_RETURN(const auto server, Server::Open(folder, settings_, raise));

    std::optional<Agent> agent;
    if (!no_agent_) {
      ASSIGN_OR_RETURN(Agent::Parts parts, node_.Prepare(folder, "local", /*simulated=*/0));
      parts.dial = DialInProcess(server->engine(), server->connections());
      parts.on_fatal = raise;
      // Before anyone can submit, so that the first job already finds its node.
      RETURN_IF_ERROR(agent.emplace(std::move(parts)).AwaitWelcome(kPatienceWithOwnAgent));
    }
    Services services;
    AddNativeApi(*server, services);
    AddArmadaApi(*server, services);
    mesos_api.AddTo(*server, services);
    if (yarn_.listens) RETURN_IF_ERROR(yarn_api.AddTo(*server, services));
    RETURN_IF_ERROR(server->Listen(std::move(services)));
    Announce(*server, folder);
    if (detach_) RETURN_IF_ERROR(detachment_.Finish(folder.server_log()));

    Status cause = stop.Await().status;
    v1::ServerStatus last;
    DescribeCluster(*server->feed().view(), last);
    LogInfo("stopping; {} still running", Plural(last.runs(), "job"));
    return cause;
  }

  void Announce(const Server& server, const StateFolder& folder) const {
    Print("berth is ready.\n");
    Table table;
    table.AddFact("  gRPC", server.grpc_address().ToString());
    table.AddFact("  HTTP", server.http_address().ToString());
    if (mesos_.listens) table.AddFact("  Mesos", server.http_address(kMesosListener).ToString());
    if (yarn_.listens)
      table.AddFact("  YARN",
                    fmt::format("{}, REST at {}{}", yarn_.address.ToString(), yarn_.web.ToString(),
                                yarn_.name_node ? ", once the NameNode is ready" : ""));
    table.AddFact("  State", folder.path().string());
    if (!no_agent_) table.AddFact("  Node", node_.Describe());
    if (detach_) table.AddFact("  Log", folder.server_log().string());
    table.Print();
    Flush();
  }

  std::string state_;
  std::string config_;
  std::string categories_;
  mesos::Settings mesos_;
  yarn::Settings yarn_;
  bool detach_ = false;
  bool no_agent_ = false;
  ServerSettings settings_;
  NodeFlags node_;
  Detachment detachment_;
};

}  // namespace

std::unique_ptr<Command> MakeServe() { return std::make_unique<Serve>(); }

}  // namespace berth::cli
