#pragma once

#include <mutex>
#include <string>

#include "base/files.h"
#include "model/state.h"
#include "net/http_server.h"
#include "server/oidc.h"
#include "server/rights.h"
#include "server/sign_in_codes.h"
#include "server/turnstile.h"

namespace berth {

struct AccessSettings {
  bool no_auth = false;    // Every caller is the administrator.
  std::string token_file;  // A second token of the administrator's, which servers can share.
  Grants grants;
  Turnstile::Limits limits;
  OidcSettings oidc;
};

// Who is calling, and whether they have the right that a method needs, decided in one place for
// every listener. The administrator is this process's account. Thread-safe, and never blocks.
class Access {
 public:
  // Writes a new administrator's token if `own_token` is missing. `agent_token`, unless it is
  // empty, admits the agents of the cluster's servers.
  static Result<std::unique_ptr<Access>> Load(const Path& own_token, const AccessSettings& settings,
                                              std::string agent_token);

  // That of AccessSettings::token_file.
  static Result<std::string> ReadSharedToken(const Path& file);

  // Takes new grants and limits, and reads the token files again.
  Status Reload(const AccessSettings& settings);
  // Those that have been committed.
  void SetTokens(Tokens tokens);

  // A token comes as Bearer, or as the password of Basic with any name. kUndecided while an
  // OIDC issuer is asked for its keys.
  Result<Caller> Admit(std::string_view authorization, Right needs, SteadyTime arrival);
  // Also refuses what a web page of another site could have sent.
  Result<Caller> AdmitHttp(const HttpRequest& request, Right needs);

  SignInCodes& sign_in_codes() { return sign_in_codes_; }

  // Fills in the token's id and hash, and returns what its holder sends.
  static std::string Mint(stored::Token& token);

 private:
  struct Rules {
    std::vector<std::string> administrator_tokens;
    Grants grants;
  };
  struct Known {
    Caller caller;                      // With only the rights that the token itself gives.
    std::function<Status()> check;      // Whether the token is still good. May be null.
    std::vector<std::string> subjects;  // By which grants give it more.
  };

  Access(Path own_token, bool open_to_all, std::string agent_token);
  Result<Known> Authenticate(std::string_view authorization, SteadyTime arrival);
  Result<Known> AuthenticateStored(std::string_view token);
  Result<Known> AuthenticateOidc(std::string_view token, SteadyTime arrival);
  // All that the caller has now, which must include `needs`.
  Result<Rights> Authorize(const Known& known, Right needs);
  std::shared_ptr<const Rules> rules();
  bool IsAdministrators(std::string_view token);
  std::shared_ptr<const stored::Token> FindToken(const std::string& id);
  Status CheckOrigin(const HttpRequest& request) const;

  const Path own_token_;
  const bool open_to_all_;
  const std::string agent_token_;
  Caller administrator_;
  std::unique_ptr<Oidc> oidc_;
  SignInCodes sign_in_codes_;

  std::mutex mutex_;
  std::shared_ptr<const Rules> rules_;
  Tokens tokens_;
  Turnstile turnstile_;
};

}  // namespace berth
