// The certificate authority (CA) that a cluster generates for itself. Certificates and keys are in
// PEM.
#pragma once

#include <string>
#include <vector>

#include "base/time.h"

namespace berth {

// A name in every certificate that the cluster's CA issues. berth's own clients verify this name,
// and so can reach a server by any address.
inline constexpr const char* kServerName = "server.berth.invalid";

struct KeyPair {
  bool operator==(const KeyPair&) const = default;

  std::string certificates;  // The leaf certificate, then the chain that leads to a CA.
  std::string key;
};

// Generates a CA, and returns its certificate and its private key in one text.
std::string MakeAuthority();
// Extracts the certificate from a result of MakeAuthority.
std::string CertificateOf(const std::string& authority);

// Issues a server certificate for kServerName and `names`, which may include IP addresses.
// `authority` is a result of MakeAuthority.
KeyPair IssueCertificate(const std::string& authority, const std::vector<std::string>& names,
                         Duration lifetime);

// Whether `certificate` is that of a CA from MakeAuthority, judging by its name.
bool IsGeneratedAuthority(const std::string& certificate);

// A certificate's fingerprint. Tokens carry their CA's pin, so that a client can recognize the CA
// without being given a file.
std::string PinOf(const std::string& certificate);

}  // namespace berth
