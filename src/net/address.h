#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/status.h"

namespace berth {

inline constexpr uint16_t kDefaultGrpcPort = 50051;
inline constexpr uint16_t kDefaultHttpPort = 8080;

struct Address {
  // "HOST:PORT" or "[IPv6]:PORT". ":PORT" leaves the host empty.
  static Result<Address> Parse(std::string_view text);
  std::string ToString() const;

  // Where a client on this machine reaches a listener, which differs for "0.0.0.0" and "::".
  Address ForLocalClient() const;

  std::string host;
  uint16_t port = 0;
};

// By its spelling alone: no name is resolved.
bool IsLoopback(std::string_view host);

// Whether a server could listen there now. kAlreadyExists if the port is busy.
Status CheckCanListen(const Address& address);

// A socket that listens there and does not block. It fills in a port of 0.
Result<Fd> Listen(Address& address);

// This host's names and addresses, those of loopback among them.
std::vector<std::string> OwnNames();

}  // namespace berth
