#pragma once

#include <functional>
#include <memory>

#include "net/address.h"

namespace berth {

// A client whose calls block, for half a minute at most. After an error it is of no more use.
class WebSocket {
 public:
  struct Settings {
    Address address;
    bool is_secure = false;
    std::string authority;  // In PEM. Default: those of the system.
    std::string target;
    std::string authorization;
    std::function<bool()> is_wanted;  // Waiting ends as soon as it returns false.
  };

  static Result<std::unique_ptr<WebSocket>> Connect(Settings settings);
  virtual ~WebSocket() = default;

  // One message of text each.
  virtual Status Send(const std::string& text) = 0;
  virtual Result<std::string> Receive() = 0;
};

}  // namespace berth
