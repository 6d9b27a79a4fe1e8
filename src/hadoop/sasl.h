// Hadoop's tokens, and the SASL mechanism DIGEST-MD5 (RFC 2831) by which a client proves that it
// holds one.
#pragma once

#include <functional>

#include "base/status.h"
#include "hadoop/frames.h"

namespace berth::hadoop {

// Makes a token whose password is the HMAC-SHA1 of `identifier` under `key`.
ipc::Token SignToken(std::string kind, std::string identifier, std::string_view key);

// The server's first message.
std::string Challenge(std::string_view nonce);

struct ChallengeResponse {
  std::string response;
  std::string proof;  // The reply to expect from a server that knows the password.
};
// The client's side of the exchange.
Result<ChallengeResponse> AnswerChallenge(std::string_view challenge, const ipc::Token& token,
                                          const std::string& client_nonce);

struct VerifiedResponse {
  std::string identifier;
  std::string proof;
};
// The server's side. Checks that `response` answers the challenge with `nonce`, and comes from the
// holder of a token signed with `key`. Returns the token's identifier, and the proof to send back.
Result<VerifiedResponse> CheckResponse(std::string_view response, const std::string& nonce,
                                       std::string_view key);

}  // namespace berth::hadoop
