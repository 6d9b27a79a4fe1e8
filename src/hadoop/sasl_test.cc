#include "hadoop/sasl.h"

#include <absl/strings/escaping.h>
#include <gmock/gmock.h>

#include "hadoop/credentials.h"

namespace berth::hadoop {
namespace {

using namespace std::string_literals;

constexpr const char* kKey = "12345678";

// The digests below are those of Hadoop 3.4.2 for this token.
ipc::Token KnownToken() {
  std::string identifier;
  absl::Base64Unescape("Cg0KCQgBEIDQlf+8MRABEAc=", &identifier);
  return SignToken("K", identifier, kKey);
}

ChallengeResponse KnownAnswer() {
  return *AnswerChallenge(Challenge("abcDEF123"), KnownToken(),
                          "8xBakH8QRKnKFTRHLyXKt+ugGUaZqA36Tm5nnsWg");
}

TEST(Sasl, AgreesWithHadoop) {
  EXPECT_EQ(absl::Base64Escape(KnownToken().password()), "LBHm6YqSwdwFCjRxHsu1UTww+XE=");
  EXPECT_THAT(KnownAnswer().response,
              testing::HasSubstr("response=f75a3013b1757c7420dc5d89694c33e2"));
  const VerifiedResponse verified = *CheckResponse(KnownAnswer().response, "abcDEF123", kKey);
  EXPECT_EQ(verified.identifier, KnownToken().identifier());
  EXPECT_EQ(verified.proof, "rspauth=2b535ae1da440e23e941e93b31f5a0b0");
  EXPECT_EQ(verified.proof, KnownAnswer().proof);
}

TEST(Sasl, RefusesAnotherKeyAReplayAndNothing) {
  EXPECT_FALSE(CheckResponse(KnownAnswer().response, "abcDEF123", "87654321").ok());
  EXPECT_FALSE(CheckResponse(KnownAnswer().response, "later", kKey).ok());
  EXPECT_FALSE(CheckResponse("", "", kKey).ok());
}

TEST(Credentials, GetATokenAfterTheOthersAndKeepTheirSecrets) {
  ipc::Token token = SignToken("K", std::string(256, 'i'), kKey);
  token.set_password("p");
  const std::string added = "\0\x8e\x01\0"s + token.identifier() + "\1p\1K\0"s;
  const std::string old = "\1a\1i\1p\1k\1s";
  EXPECT_EQ(*AddToken("", token), "HDTS\0\1"s + added + "\0"s);
  const std::string blob = "HDTS\0\1"s + old + "\1\1x\2yz";
  EXPECT_EQ(*AddToken(blob, token), "HDTS\0\2"s + old + added + "\1\1x\2yz");
  for (size_t size = 1; size < blob.size(); ++size)
    EXPECT_FALSE(AddToken(blob.substr(0, size), token).ok()) << size;
}

}  // namespace
}  // namespace berth::hadoop
