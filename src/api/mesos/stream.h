// The event stream of a subscribed framework, and the outbox that holds events back until their
// cause is on disk.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/mesos/wire.h"
#include "net/http/http_server.h"

namespace berth::mesos {

enum class Encoding { kJson, kProtobuf };

const char* ContentTypeOf(Encoding encoding);

// The response to a SUBSCRIBE: an open-ended sequence of events in RecordIO format. Thread-safe.
class Stream {
 public:
  Stream(std::shared_ptr<HttpExchange> exchange, Encoding encoding);

  // The Mesos-Stream-Id, which the framework must send with each later call.
  const std::string& id() const { return id_; }
  Encoding encoding() const { return encoding_; }
  bool is_closed() const { return is_closed_; }

  // Counts `bytes` that will later be passed to Send. If more than 64 MiB are then unsent, closes
  // the connection and returns false.
  bool CountUnsent(size_t bytes);
  // Queues encoded records for writing. With `is_last` the response ends after them.
  void Send(std::string records, bool is_last);
  // Closes the connection without writing what is queued.
  void Abort();
  // Aborts the stream because the subscriber's token or permission has ended.
  void AbortUnauthorized();
  bool lost_authorization() const { return lost_authorization_; }

  // The queues of the framework's roles. The subscriber stays authorized only while they may submit
  // to all of them.
  void SetQueues(std::vector<std::string> queues);
  std::vector<std::string> queues();

  // The HTTP server calls these when a write has completed, and when the connection has closed.
  void OnWritten();
  void OnClosed() { is_closed_ = true; }

 private:
  // Starts a write unless one is in progress. The caller must hold `mutex_`.
  void WriteNext();

  const std::shared_ptr<HttpExchange> exchange_;
  const Encoding encoding_;
  const std::string id_;
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> lost_authorization_ = false;
  std::atomic<size_t> unsent_ = 0;

  // Guards the members below.
  std::mutex mutex_;
  std::vector<std::string> queues_;
  std::string waiting_;
  std::optional<size_t> writing_;  // The size of the write in progress, if any.
  bool begun_ = false;
  bool ends_ = false;
};

// Collects the events of one commit batch, which may be sent only once the batch is on disk. Not
// thread-safe.
class Outbox {
 public:
  void Add(const std::shared_ptr<Stream>& stream, const Event& event);
  // Ends the stream after the events added so far, with a final ERROR event if `error` is set.
  void End(const std::shared_ptr<Stream>& stream, const std::optional<std::string>& error);
  // Empties the outbox, and returns a function that sends its events from any thread. Returns null
  // if there are none.
  std::function<void()> Take();

 private:
  struct Batch {
    std::string records;
    bool ends_in_heartbeat = false;
    bool is_last = false;
  };

  std::map<std::shared_ptr<Stream>, Batch> batches_;
};

// Sets the version and variant bits of a random UUID in 16 `bytes`. Some clients check those bits.
std::string AsUuid(std::string bytes);

}  // namespace berth::mesos
