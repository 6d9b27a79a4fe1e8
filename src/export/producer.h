#pragma once

#include <deque>

#include "base/limits.h"
#include "net/websocket.h"

namespace berth {

struct Broker {
  // Refuses a URL that is not ws://HOST:PORT or wss://HOST:PORT.
  Status SetUrl(std::string_view url);

  Address address;
  bool is_secure = false;
  // Both are read for each connection. Default: no token, and the system's authorities.
  std::string token_file;
  std::string authority_file;
};

// "persistent://TENANT/NAMESPACE/NAME", from that or one of Pulsar's short forms.
Result<std::string> ParseTopic(std::string_view text);

// Publishes to one topic through a broker's WebSocket API. Not thread-safe.
class Producer {
 public:
  // By key, in order. An empty key is none.
  using Messages = std::map<std::string, std::deque<std::string>>;

  // A broker takes frames of 1 MiB, in which the message is in Base64, beside its key.
  static constexpr int64_t kLargestMessage = 760 * kKiB;

  // It gives up waiting as soon as `is_wanted` returns false.
  Producer(Broker broker, std::string topic, std::function<bool()> is_wanted)
      : broker_(std::move(broker)), topic_(std::move(topic)), is_wanted_(std::move(is_wanted)) {}

  // Returns once the broker has stored them all. After an error it has the first few of each key.
  Status Publish(Messages messages);

 private:
  Status Connect();
  Status PublishSome(Messages& messages);

  Broker broker_;
  std::string topic_;
  std::function<bool()> is_wanted_;
  std::unique_ptr<WebSocket> socket_;
};

}  // namespace berth
