// Keys and tokens are made with OpenSSL alone, so that they do not depend on the library that
// verifies them.
#include "auth/jwt.h"

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rsa.h>

#include "net/tls/openssl.h"

namespace berth {
namespace {

using ::testing::HasSubstr;

std::string Encode(const std::string& bytes) { return absl::WebSafeBase64Escape(bytes); }

unsigned char* BytesOf(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string ToBigEndian(const BIGNUM* number, int size) {
  std::string bytes(size, 0);
  BN_bn2binpad(number, BytesOf(bytes), size);
  return bytes;
}

// The header and the claims, which is the part of a token that is signed.
std::string SigningInput(const std::string& algorithm, const std::string& header_members = "") {
  return Encode(fmt::format(R"({{"alg":"{}"{}}})", algorithm, header_members)) + "." +
         Encode(R"({"sub":"ana"})");
}

class TestKey {
 public:
  explicit TestKey(size_t rsa_bits) : key_(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", rsa_bits)) {}
  explicit TestKey(const char* curve)
      : key_(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", curve)), curve_(curve) {}

  // `members` are added to the JSON object, and start with a comma.
  std::string PublicJwk(const std::string& members = "") const {
    if (curve_.empty()) {
      return fmt::format(R"({{"kty":"RSA","n":"{}","e":"AQAB"{}}})",
                         Parameter(OSSL_PKEY_PARAM_RSA_N), members);
    }
    return fmt::format(R"({{"kty":"EC","crv":"{}","x":"{}","y":"{}"{}}})", curve_,
                       Parameter(OSSL_PKEY_PARAM_EC_PUB_X), Parameter(OSSL_PKEY_PARAM_EC_PUB_Y),
                       members);
  }

  std::string PublicDer() const {
    std::string der(i2d_PUBKEY(key_.get(), nullptr), 0);
    unsigned char* end = BytesOf(der);
    i2d_PUBKEY(key_.get(), &end);
    return der;
  }

  std::string Sign(const std::string& algorithm, const std::string& header_members = "") const {
    std::string input = SigningInput(algorithm, header_members);
    const OpensslPtr<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
    EVP_PKEY_CTX* options = nullptr;
    const EVP_MD* hash = EVP_get_digestbyname(("SHA" + algorithm.substr(2)).c_str());
    EXPECT_EQ(EVP_DigestSignInit(context.get(), &options, hash, nullptr, key_.get()), 1);
    if (algorithm.starts_with("PS")) {
      EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING);
      EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST);
    }
    std::string signature(EVP_PKEY_get_size(key_.get()), 0);
    size_t size = signature.size();
    EXPECT_EQ(
        EVP_DigestSign(context.get(), BytesOf(signature), &size, BytesOf(input), input.size()), 1);
    signature.resize(size);
    return input + "." + Encode(curve_.empty() ? signature : FromDer(signature));
  }

 private:
  int number_bytes() const { return (EVP_PKEY_get_bits(key_.get()) + 7) / 8; }

  std::string Parameter(const char* name) const {
    BIGNUM* number = nullptr;
    EVP_PKEY_get_bn_param(key_.get(), name, &number);
    const OpensslPtr<BIGNUM, BN_free> owned(number);
    return Encode(ToBigEndian(number, number_bytes()));
  }

  // OpenSSL gives an ECDSA signature in DER, and a token has its two numbers side by side.
  std::string FromDer(std::string der) const {
    const unsigned char* start = BytesOf(der);
    const OpensslPtr<ECDSA_SIG, ECDSA_SIG_free> signature(
        d2i_ECDSA_SIG(nullptr, &start, std::ssize(der)));
    return ToBigEndian(ECDSA_SIG_get0_r(signature.get()), number_bytes()) +
           ToBigEndian(ECDSA_SIG_get0_s(signature.get()), number_bytes());
  }

  CryptoKey key_;
  std::string curve_;
};

const TestKey& RsaKey() {
  static const TestKey kKey(2048);
  return kKey;
}

Result<KeySet> ParseKeys(const std::string& jwks) {
  return KeySet::Parse(fmt::format(R"({{"keys":[{}]}})", jwks));
}

// The token's subject, or the error message.
std::string Outcome(const std::string& jwks, const std::string& token) {
  const auto claims = ParseKeys(jwks).value().Verify(token);
  // An error left in OpenSSL's queue would be blamed on this thread's next TLS call.
  EXPECT_EQ(ERR_peek_error(), 0U);
  return claims.ok() ? StringMember(*claims, "sub") : std::string(MessageOf(claims.status()));
}

TEST(Jwt, VerifiesEachRsaAlgorithm) {
  const TestKey other(2048);
  for (const char* algorithm : {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}) {
    SCOPED_TRACE(algorithm);
    EXPECT_EQ(Outcome(RsaKey().PublicJwk(), RsaKey().Sign(algorithm)), "ana");
    EXPECT_EQ(Outcome(RsaKey().PublicJwk(), other.Sign(algorithm)), "its signature is wrong");
  }
}

TEST(Jwt, VerifiesEachCurve) {
  for (const auto& [curve, algorithm] :
       {std::pair("P-256", "ES256"), std::pair("P-384", "ES384"), std::pair("P-521", "ES512")}) {
    SCOPED_TRACE(algorithm);
    const TestKey key(curve);
    EXPECT_EQ(Outcome(key.PublicJwk(), key.Sign(algorithm)), "ana");
    EXPECT_EQ(Outcome(key.PublicJwk(), TestKey(curve).Sign(algorithm)), "its signature is wrong");
  }
}

TEST(Jwt, TheKeyDecidesTheAlgorithm) {
  const std::string only_ps256 = RsaKey().PublicJwk(R"(,"alg":"PS256")");
  EXPECT_EQ(Outcome(only_ps256, RsaKey().Sign("PS256")), "ana");
  EXPECT_EQ(Outcome(only_ps256, RsaKey().Sign("RS256")), "its signature is wrong");

  const TestKey curve("P-256");
  EXPECT_EQ(Outcome(curve.PublicJwk(), curve.Sign("ES384")), "its signature is wrong");
  EXPECT_EQ(Outcome(curve.PublicJwk(), curve.Sign("RS256")), "its signature is wrong");
  EXPECT_EQ(Outcome(RsaKey().PublicJwk(), RsaKey().Sign("ES256")), "its signature is wrong");
}

TEST(Jwt, RefusesAnUnsignedToken) {
  for (const char* algorithm : {"none", "None", ""}) {
    EXPECT_THAT(Outcome(RsaKey().PublicJwk(), SigningInput(algorithm) + "."),
                HasSubstr("is not accepted"));
  }
  EXPECT_EQ(Outcome(RsaKey().PublicJwk(), SigningInput("RS256") + "."), "its signature is wrong");
  // Whichever of two algorithms a parser takes.
  EXPECT_NE(Outcome(RsaKey().PublicJwk(), SigningInput("RS256", R"(,"alg":"none")") + "."), "ana");
  EXPECT_NE(Outcome(RsaKey().PublicJwk(), SigningInput("none", R"(,"alg":"RS256")") + "."), "ana");
}

TEST(Jwt, RefusesAnEcdsaSignatureOfZeros) {
  EXPECT_EQ(Outcome(TestKey("P-256").PublicJwk(),
                    SigningInput("ES256") + "." + Encode(std::string(64, 0))),
            "its signature is wrong");
}

TEST(Jwt, RefusesAnHmacMadeWithThePublicKey) {
  for (const std::string& secret : {RsaKey().PublicDer(), RsaKey().PublicJwk()}) {
    std::string input = SigningInput("HS256");
    std::string mac(32, 0);
    HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), BytesOf(input), input.size(),
         BytesOf(mac), nullptr);
    EXPECT_EQ(Outcome(RsaKey().PublicJwk(), input + "." + Encode(mac)),
              "its algorithm 'HS256' is not accepted");
  }
}

TEST(Jwt, RefusesChangedClaims) {
  std::string token = RsaKey().Sign("RS256");
  const size_t start = token.find('.') + 1;
  token.replace(start, token.rfind('.') - start, Encode(R"({"sub":"bob"})"));
  EXPECT_EQ(Outcome(RsaKey().PublicJwk(), token), "its signature is wrong");
}

TEST(Jwt, RefusesCriticalExtensions) {
  EXPECT_THAT(Outcome(RsaKey().PublicJwk(), RsaKey().Sign("RS256", R"(,"crit":["b64"])")),
              HasSubstr("extensions"));
}

TEST(Jwt, ChoosesTheKeyByItsId) {
  const TestKey a("P-256");
  const TestKey b("P-256");
  const std::string jwks = a.PublicJwk(R"(,"kid":"a")") + "," + b.PublicJwk(R"(,"kid":"b")");
  EXPECT_EQ(Outcome(jwks, b.Sign("ES256", R"(,"kid":"b")")), "ana");
  EXPECT_EQ(Outcome(jwks, b.Sign("ES256")), "ana");
  EXPECT_EQ(Outcome(jwks, b.Sign("ES256", R"(,"kid":"a")")), "its signature is wrong");
  EXPECT_EQ(Outcome(jwks, b.Sign("ES256", R"(,"kid":"c")")), "the issuer has no key 'c'");
}

TEST(Jwt, RefusesEveryTruncation) {
  const TestKey curve("P-256");
  const KeySet keys = ParseKeys(RsaKey().PublicJwk() + "," + curve.PublicJwk()).value();
  for (const std::string& token :
       {RsaKey().Sign("RS256"), RsaKey().Sign("PS256"), curve.Sign("ES256")}) {
    EXPECT_TRUE(keys.Verify(token).ok());
    for (size_t size = 0; size < token.size(); ++size)
      EXPECT_FALSE(keys.Verify(token.substr(0, size)).ok()) << size;
  }
}

TEST(Jwt, RefusesGarbage) {
  const std::string input = SigningInput("RS256");
  const std::string header = input.substr(0, input.find('.'));
  for (const std::string& token : std::vector<std::string>{
           "", ".", "..", "a.b.c", Encode("[]") + ".e30.AAAA", input + ".AAAA.AAAA",
           input + ".A===", input + ".A=AA", header + ".AAAAA===.AAAA", input + ".\xff\xff\xff\xff",
           input + std::string(".AA\0A", 5), Encode(std::string(10'000, '[')) + ".e30.AAAA"}) {
    EXPECT_EQ(Outcome(RsaKey().PublicJwk(), token), "it is not a signed JWT") << token;
  }
}

TEST(Jwt, SkipsKeysThatCannotBeUsed) {
  for (const std::string& jwk : std::vector<std::string>{
           TestKey(1024).PublicJwk(), RsaKey().PublicJwk(R"(,"use":"enc")"),
           RsaKey().PublicJwk(R"(,"alg":"HS256")"), R"({"kty":"oct","k":"c2VjcmV0"})",
           R"({"kty":"RSA","n":"A===","e":"AQAB"})", R"({"kty":"EC","crv":"P-256"})",
           R"({"kty":"EC","crv":"P-256","x":"AQ","y":"AQ"})", "7"}) {
    SCOPED_TRACE(jwk);
    EXPECT_FALSE(ParseKeys(jwk).ok());
    EXPECT_EQ(Outcome(jwk + "," + RsaKey().PublicJwk(), RsaKey().Sign("RS256")), "ana");
  }
}

}  // namespace
}  // namespace berth
