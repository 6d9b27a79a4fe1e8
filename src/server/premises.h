#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "berth/v1/api.pb.h"
#include "client/endpoint.h"
#include "export/pulsar.h"
#include "server/access.h"
#include "server/listeners.h"
#include "server/upkeep.h"

namespace berth {

struct ServerSettings {
  ListenSettings listen;
  AccessSettings access;
  Policy policy;
  std::vector<Resident::Maker> residents;
  Retention retention;
  std::optional<uint64_t> recover_to;
  std::optional<Location> database;  // PostgreSQL. Default: SQLite, in the state folder.
  Duration lease = std::chrono::seconds(3);
  PulsarSettings pulsar;
  Duration metrics_interval = std::chrono::seconds(5);
  size_t reported_jobs = 10'000;  // How many of the latest placements reports can show.
};

// What a server's process keeps whether it leads or stands by. Thread-safe.
class Premises {
 public:
  // Both are called from any thread.
  struct Controls {
    std::function<void()> stop;
    std::function<Result<v1::ReloadResponse>()> reload;
  };

  // Makes the folder, and keeps other servers out of it for as long as the result is open.
  static Result<Fd> Claim(const StateFolder& folder);
  // In a folder that has been claimed.
  static Result<std::unique_ptr<Premises>> Open(const StateFolder& folder, ServerSettings settings,
                                                Controls controls);

  const StateFolder& folder() const { return folder_; }
  // As they were at the start.
  const ServerSettings& settings() const { return settings_; }
  const Controls& controls() const { return controls_; }
  Access& access() { return *access_; }
  Listeners& listeners() { return *listeners_; }

  // It stays good when another takes its place.
  const Policy& policy() const;
  // Each returns once it is in force.
  Status ReloadAccess(const AccessSettings& settings);
  Status SetPolicy(Policy policy);
  // The one that is told of a new policy, or null.
  void SetEngine(Engine* engine);

  // With a shared store: where the server's own agent goes. `server` is as for --server.
  void SetLeader(const std::string& server);
  Result<Endpoint> FindLeader() const;

 private:
  Premises(StateFolder folder, ServerSettings settings, Controls controls);

  const StateFolder folder_;
  const ServerSettings settings_;
  const Controls controls_;
  std::string authority_;  // Only its certificate.
  std::string agent_token_;
  std::unique_ptr<Access> access_;
  std::unique_ptr<Listeners> listeners_;

  std::mutex engine_mutex_;
  Engine* engine_ = nullptr;
  mutable std::mutex mutex_;
  std::list<Policy> policies_;
  std::string leader_;
};

}  // namespace berth
