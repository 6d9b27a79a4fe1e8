#pragma once

// The certificate authority that a cluster makes for itself. Certificates and keys are in PEM.

#include <string>
#include <vector>

#include "base/time.h"

namespace berth {

// In every certificate that it issues. berth's own clients ask for this name, so they can reach a
// server by any address.
inline constexpr const char* kServerName = "server.berth.invalid";

struct KeyPair {
  bool operator==(const KeyPair&) const = default;

  std::string certificates;  // Its own, then those that lead to an authority.
  std::string key;
};

// Its certificate and its key, as one text.
std::string MakeAuthority();
std::string CertificateOf(const std::string& authority);

// For these names and addresses, and kServerName.
KeyPair IssueCertificate(const std::string& authority, const std::vector<std::string>& names,
                         Duration lifetime);

// Whether MakeAuthority made it.
bool IsGenerated(const std::string& certificate);

// What a token carries to tell this certificate from all others.
std::string PinOf(const std::string& certificate);

}  // namespace berth
