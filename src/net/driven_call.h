// The part of a call that is the same on every transport: when its handler runs, and in what order
// its messages leave.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/workers.h"
#include "net/rpc.h"

namespace berth {

// The threads on which handlers run.
struct CallWorkers {
  void Stop() {
    queries.Stop();
    prompt.Stop();
  }

  Workers queries{"berth-query", 4};
  Workers prompt{"berth-api", 2};
};

class DrivenCall : public Call, public std::enable_shared_from_this<DrivenCall> {
 public:
  // `workers` must outlast the call of OnOver, and be stopped after it.
  explicit DrivenCall(CallWorkers& workers) : workers_(workers) {}

  void Send(const Message& message) final;
  void Finish(const Status& status, const Message* last) final;
  void Wake(Duration delay) final;

  // What the transport reports. `method` must outlive the handler.
  void Open(const Method& method, const Caller& caller);
  void OnRequestArrived();
  void OnWritten();
  void OnOver();

 protected:
  // Null before Open.
  const Method* method() const { return method_; }

  // Of the request that arrived last.
  virtual Status Decode(Message& request) = 0;
  virtual std::string Encode(const Message& message) const = 0;
  // These two are called under a lock and never after OnOver. They must not block or call back.
  // Each Write is answered by OnWritten before the next; one with an `end` is the last.
  virtual void Read() {}
  virtual void Write(std::optional<std::string> message, const Status* end) = 0;

 private:
  void RunHandler();
  void Deliver();
  // These need `mutex_`.
  void Pump();
  void Schedule();

  CallWorkers& workers_;
  const Method* method_ = nullptr;

  std::mutex mutex_;
  std::unique_ptr<Handler> handler_;  // Used without the lock by whoever set `scheduled_`.
  std::deque<std::string> outbox_;
  std::shared_ptr<Ticket> ticket_;
  std::optional<Status> status_;
  SteadyTime timer_;
  bool scheduled_ = false;
  bool has_request_ = false;
  bool wants_request_ = false;
  bool wants_ready_ = false;
  bool writing_ = false;
  bool finish_sent_ = false;
  bool is_over_ = false;
};

}  // namespace berth
