// The one thread on which all of a Kubernetes launcher runs.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "net/http_client.h"

namespace berth::kubernetes {

// Something that has yet to happen, and is called off when this is destroyed or replaced.
class [[nodiscard]] Pending {
 public:
  Pending() = default;
  explicit Pending(std::function<void()> cancel) : cancel_(std::move(cancel)) {}
  Pending(Pending&& other) noexcept : cancel_(std::exchange(other.cancel_, nullptr)) {}
  Pending& operator=(Pending other) noexcept {
    cancel_.swap(other.cancel_);
    return *this;
  }
  ~Pending() {
    if (cancel_) cancel_();
  }

  // It stays true after the thing has happened.
  explicit operator bool() const { return static_cast<bool>(cancel_); }

 private:
  std::function<void()> cancel_;
};

// Pauses that double from 100 ms to 10 s, each cut by a random part so that retries drift apart.
class Backoff {
 public:
  Duration Next();
  void Reset() { failures_ = 0; }
  int failures() const { return failures_; }

 private:
  int failures_ = 0;
};

// Must outlive every Pending that it has returned. No callback runs within the call that gave it.
class EventLoop {
 public:
  explicit EventLoop(std::unique_ptr<HttpClient> http) : http_(std::move(http)) {}

  // These three are for other threads. After Stop nothing more runs.
  void Start();
  void Stop();
  void Post(std::function<void()> task);

  Pending After(Duration delay, std::function<void()> task);
  HttpClient& http() { return *http_; }

 private:
  void Turn();

  std::unique_ptr<HttpClient> http_;
  std::map<std::pair<SteadyTime, uint64_t>, std::function<void()>> timers_;
  uint64_t timers_made_ = 0;

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace berth::kubernetes
