// IP addresses, and lists of allowed networks.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"

struct sockaddr;

namespace berth {

// An IPv6 address. An IPv4 address is stored in its mapped form, ::ffff:a.b.c.d.
struct Ip {
  static Ip Of(const sockaddr& address);
  // Returns nullopt unless `text` is a numeric address.
  static std::optional<Ip> Parse(const std::string& text);

  bool IsV4() const;
  std::string ToString() const;
  auto operator<=>(const Ip&) const = default;

  std::array<uint8_t, 16> bytes{};
};

// Resolves a name or a numeric address to at least one address. May block.
Result<std::vector<Ip>> Resolve(const std::string& host);

// The hosts that may connect to a listener. Loopback is always included.
class Networks {
 public:
  Networks();

  // Adds a network such as "10.1.0.0/16", an address, or a host name. A name is resolved once, now.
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
