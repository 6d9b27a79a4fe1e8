// A blocking WebSocket client.
#pragma once

#include <functional>
#include <memory>

#include "net/address.h"

namespace berth {

// Each call blocks for at most 30 s. Discard the socket after any error. Not thread-safe.
class WebSocket {
 public:
  struct Settings {
    Address address;
    bool is_secure = false;
    std::string authority;  // The CA to trust, in PEM. By default, the system's CAs.
    std::string target;
    std::string authorization;
    std::function<bool()> is_wanted;  // Waiting ends as soon as it returns false.
  };

  static Result<std::unique_ptr<WebSocket>> Connect(Settings settings);
  virtual ~WebSocket() = default;

  // Each sends or receives one text message.
  virtual Status Send(const std::string& text) = 0;
  virtual Result<std::string> Receive() = 0;
};

}  // namespace berth
