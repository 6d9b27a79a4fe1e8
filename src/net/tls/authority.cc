#include "net/tls/authority.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>

#include "base/digest.h"
#include "base/os/system.h"
#include "net/tls/openssl.h"

namespace berth {
namespace {

constexpr std::string_view kAuthorityName = "berth cluster ";
constexpr Duration kAuthorityLifetime = std::chrono::hours(24 * 365 * 30);
// Certificates are valid from a day ago, for machines whose clocks are behind.
constexpr long kBackdatedSeconds = 24 * 3600;

CryptoKey MakeKey() { return CryptoKey(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")); }

// With a null `issuer` the certificate is self-signed.
Certificate Sign(const std::string& name, EVP_PKEY* key, Duration lifetime,
                 const std::vector<std::pair<int, std::string>>& extensions, X509* issuer,
                 EVP_PKEY* issuers_key) {
  Certificate made(X509_new());
  X509* const own = made.get();
  if (issuer == nullptr) issuer = own;
  X509_set_version(own, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(own), std::stoull(RandomHex(7), nullptr, 16) + 1);
  X509_gmtime_adj(X509_getm_notBefore(own), -kBackdatedSeconds);
  X509_gmtime_adj(X509_getm_notAfter(own), static_cast<long>(Seconds(lifetime)));
  X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(own, X509_get_subject_name(issuer));
  X509_set_pubkey(own, key);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, own, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const OpensslPtr<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    BERTH_CHECK(extension != nullptr && X509_add_ext(own, extension.get(), -1) == 1);
  }
  BERTH_CHECK(X509_sign(own, issuers_key, EVP_sha256()) > 0);
  return made;
}

// Formats an entry of subjectAltName, with a comma before it. Empty if `name` is not valid there.
std::string AsAlternativeName(const std::string& name) {
  in6_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1 ||
      inet_pton(AF_INET6, name.c_str(), &address) == 1)
    return ",IP:" + name;
  const bool is_plain = !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_' || c == '*';
  });
  return is_plain ? ",DNS:" + name : "";
}

}  // namespace

std::string MakeAuthority() {
  const CryptoKey key = MakeKey();
  const Certificate certificate =
      Sign(std::string(kAuthorityName) + RandomHex(4), key.get(), kAuthorityLifetime,
           {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
            {NID_key_usage, "critical,keyCertSign,cRLSign"},
            {NID_subject_key_identifier, "hash"}},
           nullptr, key.get());
  return ToPem(*certificate) + ToPem(*key);
}

std::string CertificateOf(const std::string& authority) {
  return ToPem(*ReadCertificates(authority).at(0));
}

KeyPair IssueCertificate(const std::string& authority, const std::vector<std::string>& names,
                         Duration lifetime) {
  std::string alternatives = fmt::format("DNS:{}", kServerName);
  for (const std::string& name : names) alternatives += AsAlternativeName(name);
  const Certificate issuer = std::move(ReadCertificates(authority).at(0));
  const CryptoKey key = MakeKey();
  const Certificate certificate = Sign(kServerName, key.get(), lifetime,
                                       {{NID_basic_constraints, "critical,CA:FALSE"},
                                        {NID_key_usage, "critical,digitalSignature"},
                                        {NID_ext_key_usage, "serverAuth"},
                                        {NID_authority_key_identifier, "keyid"},
                                        {NID_subject_alt_name, alternatives}},
                                       issuer.get(), ReadKey(authority).get());
  return {ToPem(*certificate) + ToPem(*issuer), ToPem(*key)};
}

bool IsGeneratedAuthority(const std::string& certificate) {
  const std::vector<Certificate> all = ReadCertificates(certificate);
  std::array<char, 64> name{};
  return all.size() == 1 &&
         X509_NAME_get_text_by_NID(X509_get_subject_name(all[0].get()), NID_commonName, name.data(),
                                   name.size()) > 0 &&
         std::string_view(name.data()).starts_with(kAuthorityName);
}

std::string PinOf(const std::string& certificate) { return Hex(Digest(certificate)); }

}  // namespace berth
