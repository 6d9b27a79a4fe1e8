// Addresses of the form HOST:PORT, and listening on them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/os/files.h"
#include "base/status.h"

namespace berth {

inline constexpr uint16_t kDefaultGrpcPort = 50051;
inline constexpr uint16_t kDefaultHttpPort = 8080;

struct Address {
  // "HOST:PORT" or "[IPv6]:PORT". ":PORT" leaves the host empty.
  static Result<Address> Parse(std::string_view text);
  std::string ToString() const;

  // The address at which a local client reaches a listener: "0.0.0.0" and "::" become loopback.
  Address ForLocalClient() const;

  std::string host;
  uint16_t port = 0;
};

// Whether `host` is "localhost" or a loopback address. No name is resolved.
bool IsLoopback(std::string_view host);

// Whether a server could listen there now. kAlreadyExists if the port is busy.
Status CheckCanListen(const Address& address);

// Returns a non-blocking listening socket. If the port is 0, `address` gets the port that the
// kernel picked. kAlreadyExists if the port is busy.
Result<Fd> Listen(Address& address);

// This host's names and IP addresses, including the loopback ones.
std::vector<std::string> LocalHostNames();

}  // namespace berth
