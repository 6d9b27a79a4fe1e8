#include "core/admin/tokens.h"

#include "core/admin/users.h"
#include "model/validation/names.h"

namespace berth {
namespace {

constexpr size_t kMaxTokens = 100'000;
// An expired token is kept this long, so that its holder is told that it has expired.
constexpr Duration kExpiredTokenRetention = std::chrono::hours(30 * 24);

Status ValidateToken(const Policy& policy, const v1::Token& token) {
  if (token.user().empty() == token.executor().empty())
    return Invalid("a token is for either a user or an executor");
  if (token.user().empty()) {
    if (!token.groups().empty() || token.administrator())
      return Invalid("an agent has no groups, and is no administrator");
    return Within("executor", ValidateIdentifier(token.executor()));
  }
  RETURN_IF_ERROR(CheckCount("groups", token.groups_size()));
  for (const std::string& group : token.groups())
    RETURN_IF_ERROR(Within("groups", ValidateSubject(group)));
  return Within("user", ValidateUserName(token.user(), policy.reserved_user_prefixes));
}

void Delete(Recorder& recorder, const v1::Token& token, const std::string& author) {
  recorder.Control(author,
                   [&](stored::ControlEvent& event) { *event.mutable_token_deleted() = token; });
}

}  // namespace

Result<v1::Token> AddToken(Recorder& recorder, const Policy& policy, stored::Token token,
                           Duration lifetime, const std::string& author) {
  v1::Token& facts = *token.mutable_facts();
  RETURN_IF_ERROR(ValidateToken(policy, facts));
  RETURN_IF_ERROR(CheckTokenGroups(recorder.state(), facts));
  const Tokens before = recorder.state().tokens;
  if (before.Find(facts.id()) != nullptr)
    return Error(Code::kAborted, "the id is taken; try again");
  before.ForEach([&](const auto& old) {
    const int64_t expiry = old->facts().expire_time_us();
    if (expiry != 0 && FromMicros(expiry) + kExpiredTokenRetention < recorder.time())
      Delete(recorder, old->facts(), "");
  });
  if (recorder.state().tokens.size() >= kMaxTokens)
    return Error(Code::kFailedPrecondition, "there are {} tokens, which is the limit", kMaxTokens);
  facts.set_author(author);
  facts.set_create_time_us(Micros(recorder.time()));
  if (lifetime > Duration()) facts.set_expire_time_us(Micros(recorder.time() + lifetime));
  recorder.Control(author,
                   [&](stored::ControlEvent& event) { *event.mutable_token_set() = token; });
  return facts;
}

Result<v1::Token> RemoveToken(Recorder& recorder, const std::string& id,
                              const std::string& author) {
  const auto* found = recorder.state().tokens.Find(id);
  // The error leaves out the id, because someone may have pasted a secret in its place.
  if (found == nullptr)
    return Error(Code::kNotFound, "no token has that id; see 'berth token list'");
  const v1::Token token = (*found)->facts();
  Delete(recorder, token, author);
  return token;
}

}  // namespace berth
