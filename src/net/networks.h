// Addresses of the Internet protocols, and sets of them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

struct sockaddr;

namespace berth {

// One of version 4 is mapped into version 6.
struct Ip {
  static Ip Of(const sockaddr& address);
  // Nothing unless it is a number.
  static std::optional<Ip> Parse(const std::string& text);

  bool IsV4() const;
  std::string ToString() const;
  auto operator<=>(const Ip&) const = default;

  std::array<uint8_t, 16> bytes{};
};

// Takes a name or a number. Blocks, and gives at least one.
Result<std::vector<Ip>> Resolve(const std::string& host);

// The hosts that a listener admits. Loopback is always among them.
class Networks {
 public:
  Networks();

  // "10.1.0.0/16", an address, or a name, which is resolved now.
  Status Add(std::string_view text);
  bool Has(const Ip& ip) const;
  bool IsOnlyLoopback() const { return !added_; }

 private:
  struct Network {
    Ip first;
    int bits = 0;
  };

  std::vector<Network> networks_;
  bool added_ = false;
};

}  // namespace berth
