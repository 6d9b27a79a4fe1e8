#include "server/access.h"

#include <absl/strings/escaping.h>
#include "base/digest.h"
#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

std::string TokenIn(std::string_view authorization) {
  const auto [scheme, rest] = SplitOnce(authorization, ' ');
  const std::string credentials(Trim(rest.value_or("")));
  if (Lower(scheme) == "bearer") return credentials;
  std::string pair;
  if (Lower(scheme) != "basic" || !absl::Base64Unescape(credentials, &pair)) return "";
  return std::string(SplitOnce(pair, ':').after.value_or(""));
}

}  // namespace

Result<Access> Access::Load(const Path& token_file, bool open_to_all) {
  if (!Exists(token_file)) RETURN_IF_ERROR(ReplaceFile(token_file, RandomHex(32) + "\n"));
  ASSIGN_OR_RETURN(const std::string text, ReadFile(token_file));
  Access access;
  access.token_ = Trim(text);
  if (access.token_.empty()) {
    return Invalid("{} is empty; delete it to have a new token made", token_file.string());
  }
  access.administrator_ = {UserName()};
  access.open_to_all_ = open_to_all;
  return access;
}

Result<Caller> Access::Authenticate(std::string_view authorization) const {
  if (open_to_all_ || SecretsEqual(TokenIn(authorization), token_)) return administrator_;
  return Error(Code::kUnauthenticated,
               "{}; set BERTH_TOKEN, or another client's password, to the contents of the file "
               "'token' in the server's state folder",
               authorization.empty() ? "the server needs a token" : "the token is not valid");
}

Result<Caller> Access::Admit(const HttpRequest& request, bool is_public) const {
  RETURN_IF_ERROR(CheckOrigin(request));
  return is_public ? Caller() : Authenticate(request.Header("authorization"));
}

Status Access::CheckOrigin(const HttpRequest& request) const {
  const std::string host = request.Header("host");
  if (const std::string origin = request.Header("origin");
      !origin.empty() && origin != "http://" + host) {
    return Error(Code::kPermissionDenied, "requests from other origins are refused");
  }
  // A foreign name that resolves to loopback would make a foreign page its own origin.
  const auto address =
      Address::Parse(host).value_or(Address::Parse(host + ":80").value_or(Address()));
  if (open_to_all_ && !IsLoopback(address.host)) {
    return Error(Code::kPermissionDenied, "without authentication only loopback names are served");
  }
  return Ok();
}

}  // namespace berth
