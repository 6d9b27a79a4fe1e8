// Signatures are verified by cjose, which no other file uses.
#include "auth/jwt.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <boost/json/parse.hpp>
#include <cjose/header.h>
#include <cjose/jwk.h>
#include <cjose/jws.h>
#include <openssl/err.h>

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "net/tls/openssl.h"

namespace berth {
namespace {

using Jwk = OpensslPtr<cjose_jwk_t, cjose_jwk_release>;
using Jws = OpensslPtr<cjose_jws_t, cjose_jws_release>;

constexpr int kMinRsaBits = 2048;
constexpr size_t kMaxKeys = 100;

constexpr auto kRsaAlgorithms =
    std::to_array<std::string_view>({"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"});

struct Curve {
  std::string_view name;
  std::string_view algorithm;
  cjose_jwk_ec_curve id;
};
constexpr auto kCurves = std::to_array<Curve>({{"P-256", "ES256", CJOSE_JWK_EC_P_256},
                                               {"P-384", "ES384", CJOSE_JWK_EC_P_384},
                                               {"P-521", "ES512", CJOSE_JWK_EC_P_521}});

bool IsAcceptedAlgorithm(std::string_view algorithm) {
  return std::ranges::count(kRsaAlgorithms, algorithm) > 0 ||
         std::ranges::count(kCurves, algorithm, &Curve::algorithm) > 0;
}

// Every part of a token must pass this before cjose sees it. The decoder of cjose 0.6.2.1 aborts
// the process on misplaced padding, such as "A===".
bool IsBase64Url(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  return text.size() % 4 != 1 && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isalnum(c) || c == '-' || c == '_';
         });
}

// Returns "" if `text` is not valid.
std::string FromBase64Url(std::string_view text) {
  std::string bytes;
  return absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes) ? bytes : "";
}

uint8_t* MutableBytes(std::string& bytes) { return reinterpret_cast<uint8_t*>(bytes.data()); }

// The number of significant bits in a big-endian integer.
int CountBits(std::string& number) {
  const OpensslPtr<BIGNUM, BN_free> parsed(
      BN_bin2bn(MutableBytes(number), static_cast<int>(number.size()), nullptr));
  return parsed != nullptr ? BN_num_bits(parsed.get()) : 0;
}

// These two return null for a key that cannot be used. They pass cjose the public numbers, and not
// the JSON, because cjose_jwk_import has the decoder above and also takes private and HMAC keys.
Jwk ReadRsaKey(const boost::json::object& key) {
  std::string modulus = FromBase64Url(StringMember(key, "n"));
  std::string exponent = FromBase64Url(StringMember(key, "e"));
  if (CountBits(modulus) < kMinRsaBits || CountBits(exponent) < 2) return nullptr;
  const cjose_jwk_rsa_keyspec spec{.e = MutableBytes(exponent),
                                   .elen = exponent.size(),
                                   .n = MutableBytes(modulus),
                                   .nlen = modulus.size()};
  return Jwk(cjose_jwk_create_RSA_spec(&spec, nullptr));
}

Jwk ReadEcKey(const boost::json::object& key, const Curve& curve) {
  std::string x = FromBase64Url(StringMember(key, "x"));
  std::string y = FromBase64Url(StringMember(key, "y"));
  const cjose_jwk_ec_keyspec spec{.crv = curve.id,
                                  .x = MutableBytes(x),
                                  .xlen = x.size(),
                                  .y = MutableBytes(y),
                                  .ylen = y.size()};
  return Jwk(cjose_jwk_create_EC_spec(&spec, nullptr));
}

}  // namespace

struct KeySet::Key {
  // Returns null for a key that cannot be used.
  static std::shared_ptr<const Key> Read(const boost::json::object& json) {
    if (StringMember(json, "use") == "enc") return nullptr;
    auto key = std::make_shared<Key>();
    key->id = StringMember(json, "kid");
    const std::string type = StringMember(json, "kty");
    const auto* curve = std::ranges::find(kCurves, StringMember(json, "crv"), &Curve::name);
    if (type == "RSA") {
      key->jwk = ReadRsaKey(json);
      key->algorithms.assign(kRsaAlgorithms.begin(), kRsaAlgorithms.end());
    } else if (type == "EC" && curve != kCurves.end()) {
      key->jwk = ReadEcKey(json, *curve);
      key->algorithms = {curve->algorithm};
    }
    ERR_clear_error();
    if (const std::string named = StringMember(json, "alg"); !named.empty())
      std::erase_if(key->algorithms, [&](std::string_view other) { return other != named; });
    return key->jwk != nullptr && !key->algorithms.empty() ? key : nullptr;
  }

  bool HasSigned(cjose_jws_t& token) const {
    // cjose uses whichever algorithm the header names, so test the name that cjose has parsed.
    const char* algorithm = cjose_header_get(cjose_jws_get_protected(&token), "alg", nullptr);
    if (algorithm == nullptr || std::ranges::count(algorithms, algorithm) == 0) return false;
    const bool verified = cjose_jws_verify(&token, jwk.get(), nullptr);
    ERR_clear_error();
    return verified;
  }

  std::string id;
  Jwk jwk;
  std::vector<std::string_view> algorithms;
};

std::string StringMember(const boost::json::object& object, std::string_view key) {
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
    if (!entry.is_object() || set.keys_.size() == kMaxKeys) continue;
    if (auto key = Key::Read(entry.get_object())) set.keys_.push_back(std::move(key));
  }
  if (set.keys_.empty())
    return Invalid("it has no elliptic-curve key, nor one for RSA of {} bits or more", kMinRsaBits);
  return set;
}

Result<boost::json::object> KeySet::Verify(std::string_view token) const {
  const auto malformed = [] { return Invalid("it is not a signed JWT"); };
  const std::vector<std::string_view> parts = Split(token, '.');
  if (parts.size() != 3 || !std::ranges::all_of(parts, IsBase64Url)) return malformed();
  const auto header = ParseJsonObject(FromBase64Url(parts[0]));
  if (!header.ok()) return malformed();
  if (const std::string algorithm = StringMember(*header, "alg"); !IsAcceptedAlgorithm(algorithm))
    return Invalid("its algorithm {} is not accepted", Quoted(algorithm));
  if (header->contains("crit"))
    return Invalid("its header has extensions that berth does not know");
  const Jws jws(cjose_jws_import(token.data(), token.size(), nullptr));
  if (jws == nullptr) return malformed();

  const std::string id = StringMember(*header, "kid");
  bool is_known = false;
  for (const auto& key : keys_) {
    if (!id.empty() && key->id != id) continue;
    is_known = true;
    if (key->HasSigned(*jws)) return ParseJsonObject(FromBase64Url(parts[1]));
  }
  if (is_known) return Error(Code::kNotFound, "its signature is wrong");
  return Error(Code::kNotFound, "the issuer has no key {}", Quoted(id));
}

}  // namespace berth
