// Owning pointers for OpenSSL's objects, and conversions to and from PEM.
#pragma once

#include <openssl/bio.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include <memory>
#include <string>
#include <vector>

namespace berth {

template <auto free>
struct OpensslDeleter {
  void operator()(auto* object) const { free(object); }
};
template <class T, auto free>
using OpensslPtr = std::unique_ptr<T, OpensslDeleter<free>>;

using CryptoKey = OpensslPtr<EVP_PKEY, EVP_PKEY_free>;
using Certificate = OpensslPtr<X509, X509_free>;

// Both skip any other contents of `pem`. ReadKey returns null if there is no key, or the key needs
// a passphrase.
std::vector<Certificate> ReadCertificates(const std::string& pem);
CryptoKey ReadKey(const std::string& pem);

std::string ToPem(const X509& certificate);
std::string ToPem(const EVP_PKEY& key);

// A context with the settings that all of berth's servers and clients share: TLS 1.2 or later, no
// renegotiation, and partial writes.
std::shared_ptr<SSL_CTX> MakeTlsContext();

// Returns the reason for this thread's last OpenSSL error, and clears its queue of errors.
std::string TakeOpensslError();

}  // namespace berth
