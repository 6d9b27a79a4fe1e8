// The methods of the native API for tokens and for signing in.
#include "api/native/calls.h"
#include "auth/rights.h"
#include "model/users.h"

namespace berth::native {
namespace {

constexpr Duration kSignedInFor = std::chrono::hours(7 * 24);

void CreateToken(Server& server, const Caller& caller, const v1::CreateTokenRequest& request,
                 const Reply<v1::CreateTokenResponse>& reply) {
  if (request.lifetime_ms() < 0 || request.lifetime_ms() > limits::kDurationMs)
    return reply(Invalid("lifetime_ms: it is not between 0 and {}", limits::kDurationMs));
  stored::Token token;
  v1::Token& facts = *token.mutable_facts();
  facts.set_user(request.user());
  facts.set_executor(request.executor());
  *facts.mutable_groups() = request.groups();
  facts.set_administrator(request.administrator());

  const Listeners& listeners = server.context().listeners();
  v1::CreateTokenResponse response;
  response.set_secret(Authenticator::Mint(token) +
                      (listeners.pin().empty() ? "" : "." + listeners.pin()));
  response.set_server(listeners.PublicServer());
  server.engine().Run<v1::CreateTokenResponse>(
      [token, response, author = caller.user,
       lifetime = std::chrono::milliseconds(request.lifetime_ms())](
          Core& core) mutable -> Result<v1::CreateTokenResponse> {
        ASSIGN_OR_RETURN(*response.mutable_token(), core.CreateToken(token, lifetime, author));
        return response;
      },
      reply, request.ByteSizeLong());
}

Result<v1::SignInCode> CreateSignInCode(Server& server, const Caller& caller,
                                        const v1::CreateSignInCodeRequest& /*request*/) {
  v1::SignInCode made;
  made.set_code(server.context().authenticator().sign_in_codes().Issue(caller.user));
  return made;
}

void SignIn(Server& server, const Caller& /*nobody*/, const v1::SignInCode& request,
            const Reply<v1::CreateTokenResponse>& reply) {
  const Result<std::string> user =
      server.context().authenticator().sign_in_codes().Redeem(request.code());
  if (!user.ok()) return reply(user.status());
  v1::CreateTokenRequest token;
  token.set_user(*user);
  token.set_administrator(true);
  token.set_lifetime_ms(Millis(kSignedInFor));
  CreateToken(server, Caller{*user}, token, reply);
}

Result<v1::ListTokensResponse> ListTokens(Server& server,
                                          const v1::ListTokensRequest& /*request*/) {
  v1::ListTokensResponse list;
  const auto view = server.feed().view();
  view->state.tokens.ForEach([&](const auto& token) {
    v1::Token& facts = *list.add_tokens() = token->facts();
    if (const auto* groups = FindUserGroups(view->state.users, facts.user()))
      *facts.mutable_groups() = *groups;
  });
  std::ranges::sort(*list.mutable_tokens(), {}, &v1::Token::create_time_us);
  return list;
}

Result<v1::Identity> WhoAmI(Server& /*server*/, const Caller& caller,
                            const v1::WhoAmIRequest& /*request*/) {
  v1::Identity identity;
  identity.set_user(caller.user);
  identity.mutable_groups()->Add(caller.groups.begin(), caller.groups.end());
  for (const std::string& right : RightsOf(caller)) identity.add_rights(right);
  return identity;
}

}  // namespace

void AddTokenCalls(Service& service) {
  service.Unary<v1::CreateTokenRequest, v1::CreateTokenResponse>("CreateToken", CreateToken);
  service.Query("ListTokens", ListTokens);
  service.Command<v1::RevokeTokenRequest, v1::Token>(
      "RevokeToken",
      [](Core& core, const v1::RevokeTokenRequest& request, const std::string& author) {
        return core.RevokeToken(request.id(), author);
      });
  service.Query("WhoAmI", WhoAmI).needs = Right::kUse;
  service.Query("CreateSignInCode", CreateSignInCode);
  Method& sign_in = service.Unary<v1::SignInCode, v1::CreateTokenResponse>("SignIn", SignIn);
  sign_in.needs = Right::kNone;
  sign_in.max_request_bytes = limits::kPublicRequestBytes;
}

}  // namespace berth::native
