#include "server/jwt.h"

#include <absl/strings/escaping.h>
#include <boost/json/parse.hpp>
#include <openssl/core_names.h>
#include <openssl/ecdsa.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>

#include "base/text.h"
#include "net/openssl.h"

namespace berth {
namespace {

using BigNumber = Owned<BIGNUM, BN_free>;

constexpr int kLeastRsaBits = 2048;
constexpr size_t kMostKeys = 100;

// Empty if it is not valid.
std::string FromBase64Url(std::string_view text) {
  std::string bytes;
  return absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes) ? bytes : "";
}

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

BigNumber NumberOf(std::string_view bytes) {
  return BigNumber(BN_bin2bn(Unsigned(bytes), static_cast<int>(bytes.size()), nullptr));
}

// Null if it is of another kind, or not valid.
CryptoKey ReadWebKey(const boost::json::object& key) {
  const std::string type = TextIn(key, "kty");
  const std::string curve = TextIn(key, "crv");
  const std::string point =
      "\x04" + FromBase64Url(TextIn(key, "x")) + FromBase64Url(TextIn(key, "y"));
  const BigNumber modulus = NumberOf(FromBase64Url(TextIn(key, "n")));
  const BigNumber exponent = NumberOf(FromBase64Url(TextIn(key, "e")));
  const Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free> builder(OSSL_PARAM_BLD_new());
  if (type == "RSA" && BN_num_bits(modulus.get()) >= kLeastRsaBits &&
      BN_num_bits(exponent.get()) > 1) {
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  } else if (type == "EC" && (curve == "P-256" || curve == "P-384" || curve == "P-521")) {
    OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve.c_str(), 0);
    OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                     point.size());
  } else {
    return nullptr;
  }
  const Owned<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(builder.get()));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type.c_str(), nullptr));
  EVP_PKEY* made = nullptr;
  if (EVP_PKEY_fromdata_init(context.get()) == 1)
    EVP_PKEY_fromdata(context.get(), &made, EVP_PKEY_PUBLIC_KEY, parameters.get());
  ERR_clear_error();
  return CryptoKey(made);
}

// A token has the two numbers side by side, and OpenSSL wants them in DER.
std::string ToDerSignature(std::string_view numbers) {
  const Owned<ECDSA_SIG, ECDSA_SIG_free> signature(ECDSA_SIG_new());
  ECDSA_SIG_set0(signature.get(), NumberOf(numbers.substr(0, numbers.size() / 2)).release(),
                 NumberOf(numbers.substr(numbers.size() / 2)).release());
  std::string der(i2d_ECDSA_SIG(signature.get(), nullptr), 0);
  auto* end = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(signature.get(), &end);
  return der;
}

// Null for "none", for the algorithms with a shared secret, and for all that are unknown.
const EVP_MD* HashOf(std::string_view algorithm) {
  if (!algorithm.starts_with("RS") && !algorithm.starts_with("PS") && !algorithm.starts_with("ES"))
    return nullptr;
  algorithm.remove_prefix(2);
  return algorithm == "256"   ? EVP_sha256()
         : algorithm == "384" ? EVP_sha384()
         : algorithm == "512" ? EVP_sha512()
                              : nullptr;
}

bool IsSignedBy(EVP_PKEY* key, std::string_view algorithm, std::string_view text,
                std::string signature) {
  const bool is_elliptic = algorithm.starts_with("ES");
  if (EVP_PKEY_is_a(key, is_elliptic ? "EC" : "RSA") != 1) return false;
  if (is_elliptic) signature = ToDerSignature(signature);
  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  EVP_PKEY_CTX* of_key = nullptr;
  const bool good =
      EVP_DigestVerifyInit(context.get(), &of_key, HashOf(algorithm), nullptr, key) == 1 &&
      (!algorithm.starts_with("PS") ||
       EVP_PKEY_CTX_set_rsa_padding(of_key, RSA_PKCS1_PSS_PADDING) == 1) &&
      EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(), Unsigned(text),
                       text.size()) == 1;
  ERR_clear_error();
  return good;
}

}  // namespace

std::string TextIn(const boost::json::object& object, std::string_view key) {
  const boost::json::value* value = object.if_contains(key);
  return value != nullptr && value->is_string() ? std::string(value->get_string().subview()) : "";
}

Result<boost::json::object> ParseJsonObject(std::string_view text) {
  boost::json::error_code error;
  boost::json::value value = boost::json::parse(text, error);
  if (error || !value.is_object()) return Invalid("it is not a JSON object");
  return std::move(value.get_object());
}

Result<KeySet> KeySet::Parse(std::string_view json) {
  ASSIGN_OR_RETURN(boost::json::object document, ParseJsonObject(json));
  if (!document["keys"].is_array()) return Invalid("it has no list of keys");
  KeySet set;
  for (const boost::json::value& entry : document["keys"].get_array()) {
    if (!entry.is_object() || TextIn(entry.get_object(), "use") == "enc" ||
        set.keys_.size() == kMostKeys)
      continue;
    if (CryptoKey key = ReadWebKey(entry.get_object()))
      set.keys_.push_back({TextIn(entry.get_object(), "kid"), std::move(key)});
  }
  if (set.keys_.empty())
    return Invalid("it has no elliptic-curve key, nor one for RSA of {} bits or more",
                   kLeastRsaBits);
  return set;
}

Result<boost::json::object> KeySet::Verify(std::string_view token) const {
  const std::vector<std::string_view> parts = Split(token, '.');
  const auto header = ParseJsonObject(FromBase64Url(parts[0]));
  if (parts.size() != 3 || !header.ok()) return Invalid("it is not a signed JWT");
  const std::string algorithm = TextIn(*header, "alg");
  if (HashOf(algorithm) == nullptr)
    return Invalid("its algorithm {} is not accepted", Quoted(algorithm));
  if (header->contains("crit"))
    return Invalid("its header has extensions that berth does not know");

  const std::string id = TextIn(*header, "kid");
  bool is_known = false;
  for (const Key& key : keys_) {
    if (!id.empty() && key.id != id) continue;
    is_known = true;
    if (IsSignedBy(key.key.get(), algorithm, token.substr(0, token.rfind('.')),
                   FromBase64Url(parts[2])))
      return ParseJsonObject(FromBase64Url(parts[1]));
  }
  if (is_known) return Error(Code::kNotFound, "its signature is wrong");
  return Error(Code::kNotFound, "the issuer has no key {}", Quoted(id));
}

}  // namespace berth
