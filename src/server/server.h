#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/state_folder.h"
#include "berth/v1/api.pb.h"
#include "net/grpc_server.h"
#include "net/http_server.h"
#include "net/router.h"
#include "server/access.h"
#include "server/connections.h"
#include "server/engine.h"
#include "server/metrics.h"
#include "server/recovery.h"
#include "server/upkeep.h"

namespace berth {

struct ServerSettings {
  std::string host = "127.0.0.1";
  // Without these, the default port on `host`, or a free one if that is busy.
  std::optional<Address> grpc_address;
  std::optional<Address> http_address;
  bool no_auth = false;
  bool insecure = false;
  Policy policy;
  std::vector<Resident::Maker> residents;
  Retention retention;
  std::optional<uint64_t> recover_to;
  Duration metrics_interval = std::chrono::seconds(5);
  size_t reported_jobs = 10'000;  // How many of the latest placements reports can show.
};

// What the front ends give a server to serve.
struct Services {
  // HTTP on a port of its own.
  struct Listener {
    std::string name;
    std::optional<Address> address;  // As in ServerSettings.
    uint16_t usual_port = 0;
    Routes routes;
  };

  Methods methods;
  Routes routes;
  std::vector<Listener> listeners;
  std::vector<std::function<void(const View&, MetricSet&)>> collectors;
  std::vector<std::function<void(const View&, v1::ServerStatus&)>> describers;
};

// The parts of a server, which front ends use and which are all thread-safe. Destruction stops it;
// running jobs go on.
class Server {
 public:
  // Called from any thread when the server should be destroyed: with OK if someone asked for that.
  using OnStop = std::function<void(const Status&)>;

  // Makes the folder, and keeps other servers out of it for as long as the result is open.
  static Result<Fd> Claim(const StateFolder& folder);
  // Recovers the state of a folder that has been claimed.
  static Result<std::unique_ptr<Server>> Open(const StateFolder& folder, ServerSettings settings,
                                              OnStop on_stop);
  ~Server();

  // Serves these, agents, health checks and metrics, and tells local clients where.
  Status Listen(Services services);

  struct HttpListener {
    std::optional<Router> router;
    std::unique_ptr<HttpServer> server;
  };
  // For a listener that opens at another time. It must be part of something that the server keeps.
  Result<std::unique_ptr<HttpListener>> OpenHttp(Services::Listener listener) const;
  // Whether what needs a token may listen there.
  Status CheckExposure(std::optional<Address> address) const;
  // Before Listen. The part goes with the server, after the engine's last reply.
  void Keep(std::shared_ptr<void> part) { kept_.push_back(std::move(part)); }

  v1::ServerStatus Describe() const;
  const StateFolder& folder() const { return folder_; }
  const Address& grpc_address() const { return grpc_->address(); }
  // Of the main HTTP listener, or of another by its name.
  const Address& http_address(const std::string& name = "http") const {
    return http_.at(name)->server->address();
  }

  // 0 until it listens.
  uint16_t http_port() const { return http_port_; }
  const Policy& policy() const { return settings_.policy; }
  Engine& engine() { return engine_; }
  Feed& feed() { return feed_; }
  Connections& connections() { return connections_; }
  const Log& log() const { return *log_; }
  const Views& views() const { return *views_; }
  Time start_time() const { return start_time_; }
  void RequestStop() { on_stop_(Ok()); }

 private:
  Server(StateFolder folder, ServerSettings settings, OnStop on_stop, Access access,
         Recovered recovered);

  // Nothing unless someone must act.
  std::optional<std::string> WhyBlocked() const;
  void Measure(const View& view, MetricSet& metrics) const;

  StateFolder folder_;
  ServerSettings settings_;
  OnStop on_stop_;
  Access access_;
  Time start_time_;
  std::unique_ptr<Log> log_;
  std::unique_ptr<Views> views_;
  Feed feed_;
  Connections connections_;
  Engine engine_;
  Upkeep upkeep_;
  std::optional<MetricsPage> metrics_;

  std::atomic<uint16_t> http_port_ = 0;
  std::vector<std::shared_ptr<void>> kept_;
  decltype(Services::describers) describers_;
  std::map<std::string, std::unique_ptr<HttpListener>> http_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace berth
