#pragma once

#include <atomic>

#include "base/background.h"
#include "store/database.h"

namespace berth {

// The turn to lead, among the servers of one PostgreSQL database. It only decides who tries: what
// keeps a former leader from writing is the log's epoch. Once taken it is renewed in the
// background, until it lapses or this is destroyed, which hands it on at once.
class Lease {
 public:
  // The log must have been opened there once. `address` is what the others are told. No two
  // processes at a time may have one `holder`, so one that follows another need not wait.
  Lease(const Location& location, Duration length, std::string holder, std::string address);
  ~Lease();

  // Takes it if it is free. Otherwise returns the address of its holder. Not after it was taken.
  Result<std::optional<std::string>> TryToTake();

  // By this machine's clock, and never again once it was not. Thread-safe.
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
  std::optional<Background> renewer_;
};

}  // namespace berth
