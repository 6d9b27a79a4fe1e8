#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "server/premises.h"
#include "server/recovery.h"

namespace berth {

// A server of a shared store while another leads. It follows the log, so that it can take over at
// once, and turns callers away. Not thread-safe.
class Standby {
 public:
  // Opens the main ports, until it is destroyed.
  static Result<std::unique_ptr<Standby>> Open(Premises& premises);
  ~Standby();

  // Reads what is new, and takes over if the lease is free. The result holds the lease until its
  // log and views are destroyed. An error is one that trying again cannot mend.
  Result<std::optional<Recovered>> Step();

  const Address& grpc_address() const { return grpc_->address(); }
  const HttpListener& http() const { return *http_; }

 private:
  struct Turn;

  explicit Standby(Premises& premises) : premises_(premises) {}
  Status Listen();
  // Whether it has taken over.
  Result<bool> Follow();
  Status Refusal() const;

  Premises& premises_;
  std::shared_ptr<Turn> turn_;
  std::optional<Recovered> replica_;
  Status fault_;
  std::atomic<int64_t> runs_ = 0;

  mutable std::mutex mutex_;
  std::string leader_;
  std::unique_ptr<HttpListener> http_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace berth
