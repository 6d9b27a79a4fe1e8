#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/connections.h"
#include "server/metrics.h"
#include "server/premises.h"
#include "server/recovery.h"

namespace berth {

inline constexpr const char* kNativeService = "berth.v1.Berth";
// Each of its methods is also a route, with its name after this.
inline constexpr std::string_view kNativeRoutes = "/berth/v1/";

// What the front ends give a server to serve.
struct Services {
  Methods methods;
  Routes routes;
  std::vector<HttpPort> ports;  // Beside the main one.
  std::vector<std::function<void(const View&, MetricSet&)>> collectors;
  std::vector<std::function<void(const View&, v1::ServerStatus&)>> describers;
};

// A server while it leads: the parts that front ends use, which are all thread-safe. Destruction
// stops it; running jobs go on.
class Server {
 public:
  // Called from any thread when the server can write no more, and should be destroyed.
  using OnFault = std::function<void(const Status&)>;

  // The stores must have been taken over.
  static Result<std::unique_ptr<Server>> Open(Premises& premises, Recovered recovered,
                                              OnFault on_fault);
  ~Server();

  // Serves these, agents, health checks and metrics, and tells local clients where.
  Status Listen(Services services);
  // For a port that opens at another time. It must be part of something that the server keeps.
  Result<std::unique_ptr<HttpListener>> OpenHttp(HttpPort port);
  // Before Listen. The part goes with the server, after the engine's last reply.
  void Keep(std::shared_ptr<void> part) { kept_.push_back(std::move(part)); }

  // An error once its lease has lapsed.
  Status CheckLeads() const;
  v1::ServerStatus Describe() const;

  Premises& premises() { return premises_; }
  const Address& grpc_address() const { return grpc_->address(); }
  // The main HTTP listener, or another by its name.
  const HttpListener& http(const std::string& name = "http") const { return *http_.at(name); }
  const Policy& policy() const { return premises_.policy(); }
  Engine& engine() { return engine_; }
  Feed& feed() { return feed_; }
  // What gives the latest view, also once the server is gone.
  std::function<std::shared_ptr<const View>()> LatestView() const {
    return [feed = shared_feed_] { return feed->view(); };
  }
  Connections& connections() { return connections_; }
  const Views& views() const { return *views_; }
  Time start_time() const { return start_time_; }

 private:
  Server(Premises& premises, Recovered recovered, OnFault on_fault);
  // Nothing unless someone must act.
  std::optional<std::string> WhyBlocked() const;
  void Measure(const View& view, MetricSet& metrics) const;

  Premises& premises_;
  Time start_time_;
  std::unique_ptr<Log> log_;
  std::unique_ptr<Views> views_;
  std::shared_ptr<Feed> shared_feed_;
  Feed& feed_ = *shared_feed_;
  Connections connections_;
  Engine engine_;
  std::unique_ptr<PulsarExport> export_;
  std::optional<Upkeep> upkeep_;
  std::optional<MetricsPage> metrics_;
  std::atomic<uint16_t> http_port_ = 0;  // 0 until it listens.
  std::atomic<bool> http_is_secure_ = false;
  std::mutex audit_mutex_;
  std::set<std::string> audit_;  // All that is served, and who may call it.
  std::vector<std::shared_ptr<void>> kept_;
  decltype(Services::describers) describers_;
  std::map<std::string, std::unique_ptr<HttpListener>> http_;
  std::unique_ptr<GrpcServer> grpc_;
};

// The calls of the native API that are about one process, so a standby serves them too.
// `count_runs` is for the answer to Stop.
Methods ProcessMethods(Premises& premises, std::function<int64_t()> count_runs);

}  // namespace berth
