#include "net/networks.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>

#include "base/strings.h"
#include "text/options.h"

namespace berth {
namespace {

constexpr std::array<uint8_t, 12> kMappedPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

Ip Ip::Of(const sockaddr& address) {
  Ip ip;
  if (address.sa_family == AF_INET6) {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, 16);
  } else {
    std::memcpy(std::ranges::copy(kMappedPrefix, ip.bytes.data()).out,
                &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
  }
  return ip;
}

std::optional<Ip> Ip::Parse(const std::string& text) {
  Ip ip;
  if (inet_pton(AF_INET6, text.c_str(), ip.bytes.data()) == 1) return ip;
  uint8_t* rest = std::ranges::copy(kMappedPrefix, ip.bytes.data()).out;
  return inet_pton(AF_INET, text.c_str(), rest) == 1 ? std::optional(ip) : std::nullopt;
}

bool Ip::IsV4() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes.begin());
}

std::string Ip::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool mapped = IsV4();
  return inet_ntop(mapped ? AF_INET : AF_INET6, &bytes[mapped ? kMappedPrefix.size() : 0],
                   text.data(), text.size());
}

Result<std::vector<Ip>> Resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0)
    return Error(Code::kNotFound, "cannot resolve {}: {}", Quoted(host), gai_strerror(error));
  std::vector<Ip> ips;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next)
    ips.push_back(Ip::Of(*one->ai_addr));
  freeaddrinfo(found);
  return ips;
}

Networks::Networks() {
  BERTH_CHECK(Add("127.0.0.0/8").ok() && Add("::1").ok());
  added_ = false;
}

Status Networks::Add(std::string_view text) {
  const auto [before, length] = SplitOnce(text, '/');
  const std::string host(before);
  Ip ip;
  const bool is_v4 = inet_pton(AF_INET, host.c_str(), ip.bytes.data()) == 1;
  const bool is_number = is_v4 || inet_pton(AF_INET6, host.c_str(), ip.bytes.data()) == 1;
  // The resolver would read "10.1" as 10.0.0.1.
  if (!is_number && (length || host.find_first_not_of("0123456789.") == std::string::npos))
    return Invalid("{} is not a host, or a network such as 10.1.0.0/16", Quoted(text));
  int bits = 128;
  if (length) {
    ASSIGN_OR_RETURN(const int64_t given, ParseIntegerBetween(*length, 0, is_v4 ? 32 : 128));
    bits = static_cast<int>(given) + (is_v4 ? 96 : 0);
  }
  ASSIGN_OR_RETURN(const std::vector<Ip> ips, Resolve(host));
  for (const Ip& first : ips) networks_.push_back({first, bits});
  added_ = true;
  return Ok();
}

bool Networks::Has(const Ip& ip) const {
  return std::ranges::any_of(networks_, [&](const Network& network) {
    for (int at = 0; 8 * at < network.bits; ++at) {
      const int free_bits = std::max(8 * at + 8 - network.bits, 0);
      if ((ip.bytes[at] ^ network.first.bytes[at]) >> free_bits != 0) return false;
    }
    return true;
  });
}

}  // namespace berth
