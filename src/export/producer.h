// A Pulsar producer that uses the broker's WebSocket API.
#pragma once

#include <deque>

#include "base/limits.h"
#include "net/http/websocket.h"

namespace berth {

struct Broker {
  // Refuses a URL that is not ws://HOST:PORT or wss://HOST:PORT.
  Status SetUrl(std::string_view url);

  Address address;
  bool is_secure = false;
  // Both files are read again for each connection. By default no token is sent, and the system's
  // CAs are trusted.
  std::string token_file;
  std::string authority_file;
};

// Returns the full name "persistent://TENANT/NAMESPACE/NAME". Also accepts Pulsar's short forms,
// "TENANT/NAMESPACE/NAME" and "NAME".
Result<std::string> ParseTopic(std::string_view text);

// Publishes to one topic, and connects when it needs to. Not thread-safe.
class Producer {
 public:
  // Each key's messages, in order. Those under the empty key are sent without a key.
  using Messages = std::map<std::string, std::deque<std::string>>;

  // A broker accepts frames of 1 MiB, which must hold the key and the message in Base64.
  static constexpr int64_t kMaxMessageBytes = 760 * kKiB;

  // Publish gives up as soon as `is_wanted` returns false.
  Producer(Broker broker, std::string topic, std::function<bool()> is_wanted)
      : broker_(std::move(broker)), topic_(std::move(topic)), is_wanted_(std::move(is_wanted)) {}

  // Returns once the broker has stored all messages. After an error it may have stored some: for
  // each key, a prefix of its messages.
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
