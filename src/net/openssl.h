#pragma once

// OpenSSL's objects, owned.

#include <openssl/bio.h>
#include <openssl/evp.h>
#include <openssl/x509.h>

#include <memory>
#include <string>
#include <vector>

namespace berth {

template <auto free>
struct Freeing {
  void operator()(auto* object) const { free(object); }
};
template <class T, auto free>
using Owned = std::unique_ptr<T, Freeing<free>>;

using CryptoKey = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;

// Both pass over whatever else the text holds. The key is null if there is none without a
// passphrase.
std::vector<Certificate> ReadCertificates(const std::string& pem);
CryptoKey ReadKey(const std::string& pem);

std::string ToPem(const X509& certificate);
std::string ToPem(const EVP_PKEY& key);

// The cause of this thread's last failure, which it forgets.
std::string TakeOpensslError();

}  // namespace berth
