#include "net/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <memory>
#include <set>

#include "base/os/files.h"
#include "base/os/system.h"
#include "base/strings.h"

namespace berth {

Result<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const auto port = colon == std::string_view::npos
                        ? std::nullopt
                        : ParseInteger<uint16_t>(text.substr(colon + 1));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || host.find_first_of(bracketed ? "/ []" : "/ []:") != std::string_view::npos) {
    return Invalid("{} is not an address of the form HOST:PORT", Quoted(text));
  }
  return Address{std::string(host), *port};
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

Address Address::ForLocalClient() const {
  if (host == "0.0.0.0") return {"127.0.0.1", port};
  if (host == "::") return {"::1", port};
  return *this;
}

bool IsLoopback(std::string_view host) {
  in_addr address{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> 24 == 127;
  }
  return host == "::1" || Lower(host) == "localhost";
}

namespace {

Result<Fd> Bind(const Address& address) {
  const std::string what = "cannot listen on " + address.ToString();
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int error = getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    return Invalid("{}: {}", what, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  Fd probe(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (probe && bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) return probe;
  return errno == EADDRINUSE ? Error(Code::kAlreadyExists, "{}: the port is in use", what)
                             : SystemError(what);
}

}  // namespace

Status CheckCanListen(const Address& address) { return Bind(address).status(); }

Result<Fd> Listen(Address& address) {
  ASSIGN_OR_RETURN(Fd fd, Bind(address));
  sockaddr_in6 own{};  // The port is at the same place in both families.
  socklen_t size = sizeof own;
  if (listen(fd.get(), SOMAXCONN) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0) {
    return Error(Code::kAlreadyExists, "cannot listen on {}: {}", address.ToString(),
                 ErrnoText(errno));
  }
  address.port = ntohs(own.sin6_port);
  return fd;
}

std::vector<std::string> LocalHostNames() {
  std::array<char, NI_MAXHOST> name{};
  gethostname(name.data(), name.size() - 1);
  std::set<std::string> names = {"localhost", "127.0.0.1", "::1", name.data(), HostName()};
  ifaddrs* all = nullptr;
  getifaddrs(&all);
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if ((family == AF_INET || family == AF_INET6) &&
        getnameinfo(one->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                    name.data(), name.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      names.emplace(SplitOnce(name.data(), '%').before);
  }
  freeifaddrs(all);
  return {names.begin(), names.end()};
}

}  // namespace berth
