#include "hadoop/sasl.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <map>

#include "base/digest.h"
#include "base/strings.h"

namespace berth::hadoop {
namespace {

constexpr const char* kDigestUri = "/default";

using Directives = std::map<std::string, std::string>;

std::string Md5(std::string_view data) {
  std::string digest(16, '\0');
  BERTH_CHECK(EVP_Digest(data.data(), data.size(), reinterpret_cast<uint8_t*>(digest.data()),
                         nullptr, EVP_md5(), nullptr) == 1);
  return digest;
}

// Parses a list of the form name=value,name="value".
Directives ParseDirectives(std::string_view text) {
  Directives directives;
  bool quoted = false;
  std::string piece;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && !quoted)) {
      const auto [name, value] = SplitOnce(piece, '=');
      directives.try_emplace(Lower(Trim(name)), value.value_or(""));
      piece.clear();
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else {
      piece += text[text[at] == '\\' && at + 1 < text.size() ? ++at : at];
    }
  }
  return directives;
}

// `method` is "AUTHENTICATE" for the client's digest, and empty for the server's.
std::string DigestOf(Directives& directives, const std::string& password, std::string_view method) {
  const std::string secret = Md5(fmt::format("{}:{}:{}", directives["username"],
                                             directives["realm"], absl::Base64Escape(password)));
  return Hex(Md5(fmt::format(
      "{}:{}:00000001:{}:auth:{}",
      Hex(Md5(fmt::format("{}:{}:{}", secret, directives["nonce"], directives["cnonce"]))),
      directives["nonce"], directives["cnonce"],
      Hex(Md5(fmt::format("{}:{}", method, directives["digest-uri"]))))));
}

std::string PasswordOf(std::string_view identifier, std::string_view key) {
  std::string password(20, '\0');
  BERTH_CHECK(HMAC(EVP_sha1(), key.data(), static_cast<int>(key.size()),
                   reinterpret_cast<const uint8_t*>(identifier.data()), identifier.size(),
                   reinterpret_cast<uint8_t*>(password.data()), nullptr) != nullptr);
  return password;
}

}  // namespace

ipc::Token SignToken(std::string kind, std::string identifier, std::string_view key) {
  ipc::Token token;
  token.set_password(PasswordOf(identifier, key));
  token.set_identifier(std::move(identifier));
  token.set_kind(std::move(kind));
  token.set_service("");  // The holder sets this to the server's address.
  return token;
}

std::string Challenge(std::string_view nonce) {
  return fmt::format(R"(realm="default",nonce="{}",qop="auth",charset=utf-8,algorithm=md5-sess)",
                     nonce);
}

Result<ChallengeResponse> AnswerChallenge(std::string_view challenge, const ipc::Token& token,
                                          const std::string& client_nonce) {
  Directives directives = ParseDirectives(challenge);
  if (const auto offered = Split(directives["qop"], ','); std::ranges::count(offered, "auth") == 0)
    return Invalid("it wants hadoop.rpc.protection to be more than 'authentication'");
  directives["username"] = absl::Base64Escape(token.identifier());
  directives["cnonce"] = client_nonce;
  directives["digest-uri"] = kDigestUri;
  return ChallengeResponse{
      fmt::format(R"(charset=utf-8,username="{}",realm="{}",nonce="{}",nc=00000001,cnonce="{}",)"
                  R"(digest-uri="{}",maxbuf=65536,response={},qop=auth)",
                  directives["username"], directives["realm"], directives["nonce"], client_nonce,
                  kDigestUri, DigestOf(directives, token.password(), "AUTHENTICATE")),
      "rspauth=" + DigestOf(directives, token.password(), "")};
}

Result<VerifiedResponse> CheckResponse(std::string_view response, const std::string& nonce,
                                       std::string_view key) {
  Directives directives = ParseDirectives(response);
  VerifiedResponse verified;
  const bool is_formed = absl::Base64Unescape(directives["username"], &verified.identifier);
  const std::string password = PasswordOf(verified.identifier, key);
  if (!is_formed || directives["nonce"] != nonce ||
      !SecretsEqual(directives["response"], DigestOf(directives, password, "AUTHENTICATE")))
    return Error(Code::kUnauthenticated, "the token is not valid");
  verified.proof = "rspauth=" + DigestOf(directives, password, "");
  return verified;
}

}  // namespace berth::hadoop
