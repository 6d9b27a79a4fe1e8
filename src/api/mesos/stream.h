#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/mesos/wire.h"
#include "net/http_server.h"

namespace berth::mesos {

enum class Encoding { kJson, kProtobuf };

const char* ContentTypeOf(Encoding encoding);

// The answer to a SUBSCRIBE: events in RecordIO. Thread-safe.
class Stream {
 public:
  Stream(std::shared_ptr<HttpExchange> exchange, Encoding encoding);

  const std::string& id() const { return id_; }
  Encoding encoding() const { return encoding_; }
  bool is_over() const { return is_over_; }

  // Counts bytes that are going to be sent. False, and the connection is closed, if too many wait.
  bool Promise(size_t bytes);
  void Send(std::string records, bool is_last);
  void Abort();
  // Ends it because its token or a permission has ended.
  void Lapse();
  bool has_lapsed() const { return has_lapsed_; }

  // Those of its framework's roles, in which its user must be allowed to submit.
  void SetQueues(std::vector<std::string> queues);
  std::vector<std::string> queues();

  void OnWritten();
  void OnOver() { is_over_ = true; }

 private:
  void Pump();

  const std::shared_ptr<HttpExchange> exchange_;
  const Encoding encoding_;
  const std::string id_;
  std::atomic<bool> is_over_ = false;
  std::atomic<bool> has_lapsed_ = false;
  std::atomic<size_t> unsent_ = 0;

  std::mutex mutex_;
  std::vector<std::string> queues_;
  std::string waiting_;
  std::optional<size_t> writing_;  // So many bytes.
  bool begun_ = false;
  bool ends_ = false;
};

// The events of one step, which leave once it is on disk. Not thread-safe.
class Outbox {
 public:
  void Add(const std::shared_ptr<Stream>& stream, const Event& event);
  // With an ERROR first, if there is a message.
  void End(const std::shared_ptr<Stream>& stream, const std::optional<std::string>& error);
  // What sends them; null if there are none.
  std::function<void()> Take();

 private:
  struct Batch {
    std::string records;
    bool ends_in_heartbeat = false;
    bool is_last = false;
  };

  std::map<std::shared_ptr<Stream>, Batch> batches_;
};

// 16 bytes, marked as a random UUID, because some clients check that.
std::string AsUuid(std::string bytes);

}  // namespace berth::mesos
