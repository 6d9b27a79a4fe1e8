// A server that waits to take over from the leader of a shared store.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/failover/recovery.h"
#include "server/server_context.h"

namespace berth {

// Follows the log while another server leads, so that it can take over at once. It refuses all
// calls except Stop, Reload, health checks and metrics. Not thread-safe.
class Standby {
 public:
  // Opens the main gRPC and HTTP ports, which stay open until the standby is destroyed.
  static Result<std::unique_ptr<Standby>> Open(ServerContext& context);
  ~Standby();

  // Applies the log's new rows, and takes over if the lease is free. Returns nullopt if this server
  // does not lead yet; call again. The result holds the lease until its log and views are
  // destroyed. Transient failures are only logged, so an error means that trying again will not
  // help.
  Result<std::optional<Recovered>> Poll();

  const Address& grpc_address() const { return grpc_->address(); }
  const HttpListener& http() const { return *http_; }

 private:
  struct LeaseAttempt;

  explicit Standby(ServerContext& context) : context_(context) {}
  Status Listen();
  // Returns true if this server has taken over.
  Result<bool> Follow();
  Status Refusal() const;

  ServerContext& context_;
  std::shared_ptr<LeaseAttempt> attempt_;
  std::optional<Recovered> replica_;
  Status fault_;
  std::atomic<int64_t> runs_ = 0;

  mutable std::mutex mutex_;
  std::string leader_;
  std::unique_ptr<HttpListener> http_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace berth
