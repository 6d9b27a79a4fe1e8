// Tokens, and DIGEST-MD5 (RFC 2831), by which Hadoop proves that it holds one.
#pragma once

#include <functional>

#include "base/status.h"
#include "hadoop/frames.h"

namespace berth::hadoop {

ipc::Token Sign(std::string kind, std::string identifier, std::string_view key);

std::string Challenge(std::string_view nonce);

struct Answer {
  std::string response;
  std::string proof;  // What a server that knows the password says to it.
};
Result<Answer> AnswerChallenge(std::string_view challenge, const ipc::Token& token,
                               const std::string& client_nonce);

struct Proven {
  std::string identifier;
  std::string proof;
};
// For a response to the challenge with this nonce, by the holder of a token signed with this key.
Result<Proven> CheckResponse(std::string_view response, const std::string& nonce,
                             std::string_view key);

}  // namespace berth::hadoop
