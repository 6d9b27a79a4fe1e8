// Timers for code that runs on the core's thread.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/time.h"

namespace berth {

// Actions that are due at given times. It has no clock or thread: its owner calls RunDue. It must
// outlive its timers. Not thread-safe.
class Timers {
 public:
  using Key = std::pair<SteadyTime, uint64_t>;

  // Destroying or replacing a timer cancels its action.
  class Timer {
   public:
    Timer() = default;
    Timer(Timers& timers, Key key) : timers_(&timers), key_(std::move(key)) {}
    Timer(Timer&& other) noexcept
        : timers_(std::exchange(other.timers_, nullptr)), key_(std::move(other.key_)) {}
    Timer& operator=(Timer&& other) noexcept {
      std::swap(timers_, other.timers_);
      std::swap(key_, other.key_);
      return *this;
    }
    ~Timer() {
      if (timers_ != nullptr) timers_->actions_.erase(key_);
    }

   private:
    Timers* timers_ = nullptr;
    Key key_;
  };

  [[nodiscard]] Timer At(SteadyTime time, std::function<void()> action) {
    return {*this, actions_.emplace(Key(time, ++last_), std::move(action)).first->first};
  }

  std::optional<SteadyTime> Next() const {
    return actions_.empty() ? std::nullopt : std::optional(actions_.begin()->first.first);
  }

  void RunDue(SteadyTime now) {
    while (Next().value_or(SteadyTime::max()) <= now) actions_.extract(actions_.begin()).mapped()();
  }

 private:
  absl::btree_map<Key, std::function<void()>> actions_;
  uint64_t last_ = 0;
};

using Timer = Timers::Timer;

}  // namespace berth
