#include "server/server.h"

#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/logging.h"
#include "base/system.h"
#include "net/introspection.h"
#include "server/agent_session.h"
#include "views/condition.h"
#include "views/describe.h"

namespace berth {
namespace {

struct FileSystem {
  uint32_t magic;
  std::string_view name;
};

// SQLite's locks and its shared memory cannot be trusted on these.
constexpr std::array<FileSystem, 11> kNetworkFileSystems = {{{0x6969, "NFS"},
                                                             {0x517B, "SMB"},
                                                             {0xFF534D42, "CIFS"},
                                                             {0xFE534D42, "SMB"},
                                                             {0x0BD00BD0, "Lustre"},
                                                             {0x47504653, "GPFS"},
                                                             {0x19830326, "BeeGFS"},
                                                             {0x00C36400, "CephFS"},
                                                             {0x5346414F, "AFS"},
                                                             {0x6B414653, "AFS"},
                                                             {0x01021997, "9P"}}};

Status CheckFileSystem(const Path& folder) {
  struct statfs status {};
  if (statfs(folder.c_str(), &status) != 0) return SystemError("cannot examine " + folder.string());
  const auto* found = std::ranges::find(kNetworkFileSystems, static_cast<uint32_t>(status.f_type),
                                        &FileSystem::magic);
  if (found == kNetworkFileSystems.end()) return Ok();
  return Error(Code::kFailedPrecondition,
               "{} is on a network file system ({}), where the log is not safe; choose a local "
               "folder with --state or BERTH_STATE",
               folder.string(), found->name);
}

Status CheckAddress(const ServerSettings& settings, std::optional<Address>& address) {
  if (address && address->host.empty()) address->host = settings.host;
  const std::string& host = address ? address->host : settings.host;
  if (IsLoopback(host)) return Ok();
  if (settings.no_auth) return Invalid("--no-auth works on loopback only, not on {}", host);
  if (settings.insecure) return Ok();
  return Invalid(
      "listening on {} would send tokens and jobs over the network in the clear; add --insecure if "
      "that network is trusted",
      host);
}

// A port that was picked once is tried first from then on, so that agents and clients find it
// again.
template <class Start>
auto StartListener(const std::optional<Address>& chosen, Address usual, const Path& kept_port,
                   Start start) -> decltype(start(usual)) {
  if (chosen) return start(*chosen);
  usual.port = ParseInteger<uint16_t>(Trim(ReadFile(kept_port).value_or(""))).value_or(usual.port);
  auto listener = start(usual);
  if (listener.status().code() != Code::kAlreadyExists) return listener;
  ASSIGN_OR_RETURN(auto elsewhere, start(Address{usual.host, 0}));
  const uint16_t port = elsewhere->address().port;
  LogWarning("port {} is busy; using {} from now on", usual.port, port);
  RETURN_IF_ERROR(ReplaceFile(kept_port, fmt::format("{}\n", port)));
  return elsewhere;
}

agent::Welcome WelcomeOf(const Log& log) {
  agent::Welcome welcome;
  welcome.set_cluster_id(log.identity().cluster_id);
  welcome.set_epoch(log.identity().epoch);
  return welcome;
}

}  // namespace

Result<Fd> Server::Claim(const StateFolder& folder) {
  RETURN_IF_ERROR(MakeFolder(folder.path(), 0711));
  RETURN_IF_ERROR(CheckFileSystem(folder.path()));
  Result<Fd> lock = LockFile(folder.lock());
  if (lock.status().code() == Code::kAlreadyExists) {
    return Error(
        Code::kAlreadyExists,
        "another server is running in {}; end it with 'berth stop', or choose another --state",
        folder.path().string());
  }
  if (lock.ok()) unlink(folder.address().c_str());
  return lock;
}

Result<std::unique_ptr<Server>> Server::Open(const StateFolder& folder, ServerSettings settings,
                                             OnStop on_stop) {
  RETURN_IF_ERROR(CheckAddress(settings, settings.grpc_address));
  RETURN_IF_ERROR(CheckAddress(settings, settings.http_address));
  if (settings.no_auth)
    LogWarning("--no-auth: anyone on this machine can run jobs as {}", UserName());
  ASSIGN_OR_RETURN(Access access, Access::Load(folder.token(), settings.no_auth));
  ASSIGN_OR_RETURN(Recovered recovered, Recover(folder, settings.recover_to));
  recovered.views->statistics().set_placements_kept(settings.reported_jobs);
  std::unique_ptr<Server> server(new Server(folder, std::move(settings), std::move(on_stop),
                                            std::move(access), std::move(recovered)));
  RETURN_IF_ERROR(server->engine_.Sync());
  return server;
}

Server::Server(StateFolder folder, ServerSettings settings, OnStop on_stop, Access access,
               Recovered recovered)
    : folder_(std::move(folder)),
      settings_(std::move(settings)),
      on_stop_(std::move(on_stop)),
      access_(std::move(access)),
      start_time_(WallNow()),
      log_(std::move(recovered.log)),
      views_(std::move(recovered.views)),
      feed_(*log_, std::make_shared<const View>(View{recovered.model.state()})),
      connections_(WelcomeOf(*log_)),
      engine_({.log = *log_,
               .feed = feed_,
               .policy = settings_.policy,
               .residents = settings_.residents,
               .dispatch = [this](Effects effects) { connections_.Dispatch(std::move(effects)); },
               .on_fatal = on_stop_},
              std::move(recovered.model)),
      upkeep_(*log_, *views_, feed_, engine_, settings_.retention, recovered.replayed_bytes) {}

Server::~Server() {
  unlink(folder_.address().c_str());
  // First, so that the last replies leave and nothing is published while the rest is taken down.
  engine_.Stop();
}

Status Server::Listen(Services services) {
  services.methods.merge(AgentMethods(engine_, connections_));
  AddIntrospection(services.methods);
  metrics_.emplace(settings_.metrics_interval,
                   [this, collectors = std::move(services.collectors)](MetricSet& metrics) {
                     const auto view = feed_.view();
                     Measure(*view, metrics);
                     for (const auto& collect : collectors) collect(*view, metrics);
                   });
  services.routes.push_back(PlainRoute(
      "/health", [] { return HttpResponse{204}; }, /*is_public=*/true));
  // Also without nodes, because agents may come through a load balancer that asks here.
  const auto ready = [this] {
    return WhyBlocked() ? HttpResponse{503, "blocked\n"} : HttpResponse{200, "ready\n"};
  };
  services.routes.push_back(PlainRoute("/ready", ready, /*is_public=*/true));
  describers_ = std::move(services.describers);
  services.routes.push_back(PlainRoute("/metrics", [this] { return metrics_->Serve(); }));
  const auto start_grpc = [&](const Address& address) {
    return GrpcServer::Start(
        {.address = address,
         .methods = services.methods,
         .authenticate = [this](std::string_view header) { return access_.Authenticate(header); },
         .keepalive = std::clamp<Duration>(settings_.policy.node_grace / 4, std::chrono::seconds(2),
                                           std::chrono::seconds(20))});
  };
  ASSIGN_OR_RETURN(grpc_, StartListener(settings_.grpc_address, {settings_.host, kDefaultGrpcPort},
                                        folder_.kept_port("grpc"), start_grpc));
  RETURN_IF_ERROR(
      ReplaceFile(folder_.address(), grpc_address().ForLocalClient().ToString() + "\n"));
  // Last, so that whoever waits for /health finds all the rest.
  services.listeners.push_back(
      {"http", settings_.http_address, kDefaultHttpPort, std::move(services.routes)});
  for (Services::Listener& listener : services.listeners) {
    std::unique_ptr<HttpListener>& http = http_[listener.name];
    ASSIGN_OR_RETURN(http, OpenHttp(std::move(listener)));
  }
  http_port_ = http_address().port;
  return Ok();
}

Status Server::CheckExposure(std::optional<Address> address) const {
  return CheckAddress(settings_, address);
}

Result<std::unique_ptr<Server::HttpListener>> Server::OpenHttp(Services::Listener listener) const {
  RETURN_IF_ERROR(CheckAddress(settings_, listener.address));
  auto http = std::make_unique<HttpListener>();
  Router& router =
      http->router.emplace(std::move(listener.routes), std::bind_front(&Access::Admit, &access_));
  const auto start = [&](const Address& address) {
    return HttpServer::Start(address, std::bind_front(&Router::Screen, &router));
  };
  ASSIGN_OR_RETURN(http->server,
                   StartListener(listener.address, {settings_.host, listener.usual_port},
                                 folder_.kept_port(listener.name), start));
  return http;
}

std::optional<std::string> Server::WhyBlocked() const {
  // SQLite would go on writing to a file that the next start cannot find.
  if (!Exists(folder_.log())) return "the database is missing: " + folder_.log().string();
  const Status refusal = engine_.refusal();
  return refusal.ok() ? std::nullopt : std::optional<std::string>(MessageOf(refusal));
}

v1::ServerStatus Server::Describe() const {
  v1::ServerStatus status;
  status.set_version(std::string(Version()));
  status.set_cluster_id(log_->identity().cluster_id);
  status.set_epoch(log_->identity().epoch);
  status.set_http_port(http_port_);
  status.set_pid(getpid());
  status.set_start_time_us(Micros(start_time_));
  status.set_history_sequence(views_->cursor());
  status.set_snapshot_sequence(log_->extent().snapshot.sequence);
  status.set_writes_refused(ToValidUtf8(MessageOf(engine_.refusal())));
  const auto view = feed_.view();
  DescribeCluster(*view, status);
  const auto blocked = WhyBlocked();
  v1::Condition& own = *status.add_conditions() =
      blocked ? MakeCondition(v1::PHASE_BLOCKED, *blocked) : JudgeNodes(*view, "node");
  own.set_part("berth");
  for (const auto& describe : describers_) describe(*view, status);
  return status;
}

void Server::Measure(const View& view, MetricSet& metrics) const {
  v1::ServerStatus cluster;
  DescribeCluster(view, cluster);
  const auto gauge = [&](const char* name, const char* help, auto value) {
    metrics.Gauge(name, help, {}, static_cast<double>(value));
  };
  metrics.Gauge("berth_build_info", "Always 1.", {{"version", Version()}}, 1);
  gauge("berth_start_time_seconds", "When the server started.",
        Seconds(start_time_.time_since_epoch()));
  gauge("berth_nodes_known", "Nodes that have joined.", cluster.known_nodes());
  gauge("berth_nodes_ready", "Nodes whose agent is connected and takes work.",
        cluster.ready_nodes());
  gauge("berth_writes_refused", "1 while changes are refused, as on a full disk.",
        !engine_.refusal().ok());
  gauge("berth_ingest_lag_rows", "Rows of the log that history does not have yet.",
        view.state.sequence - std::min(views_->cursor(), view.state.sequence));
}

}  // namespace berth
