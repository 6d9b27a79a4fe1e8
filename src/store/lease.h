// Leader election among the servers that share a PostgreSQL database.
#pragma once

#include <atomic>

#include "base/os/periodic_task.h"
#include "store/database.h"

namespace berth {

// The lease only decides which server tries to lead. It is the log's epoch that keeps a former
// leader from writing.
//
// Once taken, the lease is renewed in the background until it lapses or this object is destroyed.
// Destruction releases it, so that a standby can take over at once.
class Lease {
 public:
  // The log must have been opened at `location` before, because that creates the lease's table.
  // `address` is what other servers are told about the holder. `holder` must be unique among
  // running processes. A restarted server that uses the same one gets the lease without waiting.
  Lease(const Location& location, Duration length, std::string holder, std::string address);
  ~Lease();

  // Takes the lease if it is free, and returns nullopt. Otherwise returns the holder's address,
  // which is empty if another server has only just won. Do not call it again after it has taken the
  // lease.
  Result<std::optional<std::string>> TryToTake();

  // Whether the lease is still held, by this machine's clock. Once false it stays false, so call it
  // only after the lease was taken. Thread-safe.
  bool IsHeld() const;

 private:
  Duration Renew();

  Location location_;
  Duration length_;
  std::string address_;
  std::string holder_;
  std::unique_ptr<Database> database_;
  std::atomic<SteadyTime> held_until_;
  mutable std::atomic<bool> has_lapsed_ = false;
  std::optional<PeriodicTask> renewer_;
};

}  // namespace berth
