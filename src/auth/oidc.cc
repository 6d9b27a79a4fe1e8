#include "auth/oidc.h"

#include <boost/json/value.hpp>

#include "auth/jwt.h"
#include "base/logging.h"
#include "base/os/files.h"
#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "model/validation/names.h"
#include "net/address.h"
#include "net/caller.h"

namespace berth {
namespace {

// Keys are fetched this often, so a key that the issuer withdraws is accepted for up to this long.
constexpr Duration kKeyRefreshInterval = std::chrono::minutes(10);
// Anyone can trigger a fetch with a token that names an unknown key, so fetches are spaced out.
constexpr Duration kMinFetchInterval = std::chrono::seconds(2);
constexpr Duration kIssuerTimeout = std::chrono::seconds(10);
constexpr double kClockSkewSeconds = 60;
// The header size limits of the HTTP and gRPC servers must stay above this.
constexpr size_t kMaxJwtBytes = 60 * kKiB;

// The strings of a claim, which may be one string or a list of them.
std::vector<std::string> StringsOf(const boost::json::value* claim) {
  std::vector<std::string> texts;
  if (claim != nullptr && claim->is_string()) texts.emplace_back(claim->get_string().subview());
  if (claim == nullptr || !claim->is_array()) return texts;
  for (const boost::json::value& item : claim->get_array()) {
    if (item.is_string()) texts.emplace_back(item.get_string().subview());
  }
  return texts;
}

// Finds a claim by name. If no claim is called "realm_access.roles", that name means the member
// "roles" of the claim "realm_access".
const boost::json::value* FindClaim(const boost::json::object& claims, std::string_view name) {
  if (const boost::json::value* whole = claims.if_contains(name)) return whole;
  const auto [first, rest] = SplitOnce(name, '.');
  const boost::json::value* outer = claims.if_contains(first);
  return rest && outer != nullptr && outer->is_object() ? FindClaim(outer->get_object(), *rest)
                                                        : nullptr;
}

std::optional<double> SecondsIn(const boost::json::object& claims, std::string_view name) {
  const boost::json::value* claim = claims.if_contains(name);
  if (claim == nullptr || !claim->is_number()) return std::nullopt;
  return claim->to_number<double>();
}

Result<OidcVerifier::Identity> ReadClaims(const boost::json::object& claims,
                                          const OidcSettings& settings) {
  if (StringMember(claims, "iss") != settings.issuer)
    return Invalid("its issuer is {}", Quoted(StringMember(claims, "iss")));
  if (std::ranges::count(StringsOf(claims.if_contains("aud")), settings.audience) == 0)
    return Invalid("its audience is not {}", Quoted(settings.audience));
  const double now = Seconds(WallNow().time_since_epoch());
  const std::optional<double> expiry = SecondsIn(claims, "exp");
  if (!expiry) return Invalid("it has no expiry");
  if (*expiry + kClockSkewSeconds < now) return Invalid("it has expired");
  if (SecondsIn(claims, "nbf") > now + kClockSkewSeconds) return Invalid("it is not valid yet");

  OidcVerifier::Identity identity{StringMember(claims, settings.user_claim),
                                  StringsOf(FindClaim(claims, settings.groups_claim))};
  // Calls end at the token's expiry. The allowance for clock skew is added only if the token had
  // already expired on arrival, because its calls would otherwise end at once.
  identity.end_seconds = *expiry + (now < *expiry ? 0 : kClockSkewSeconds);
  RETURN_IF_ERROR(Within("claim " + Quoted(settings.user_claim),
                         ValidateUserName(identity.user, settings.reserved_user_prefixes)));
  if (const auto* verified = claims.if_contains("email_verified");
      settings.user_claim == "email" && verified != nullptr &&
      *verified != boost::json::value(true))
    return Invalid("its address has not been verified");
  for (const auto& [key, value] : claims) {
    const std::string_view name(key.data(), key.size());
    if (value == boost::json::value(true))
      identity.subjects.push_back(fmt::format("claim:{}", name));
    for (const std::string& text : StringsOf(&value)) {
      identity.subjects.push_back(fmt::format("claim:{}={}", name, text));
      if (name != "scope" && name != "scp") continue;
      for (const std::string_view scope : Split(text, ' '))
        identity.subjects.push_back(fmt::format("scope:{}", scope));
    }
  }
  return identity;
}

}  // namespace

Status OidcSettings::CheckUrl(std::string_view url) {
  if (url.starts_with("https://")) return Ok();
  if (url.starts_with("http://")) {
    const std::string host(SplitOnce(url.substr(url.find("//") + 2), '/').before);
    const auto address = Address::Parse(host).value_or(Address{host});
    if (host.find('@') == std::string::npos && IsLoopback(address.host)) return Ok();
  }
  return Invalid("{} does not start with https://", Quoted(url));
}

Result<std::unique_ptr<OidcVerifier>> OidcVerifier::Start(const OidcSettings& settings) {
  ASSIGN_OR_RETURN(std::string authority,
                   settings.authority_file.empty() ? "" : ReadFile(settings.authority_file));
  ASSIGN_OR_RETURN(auto client, HttpClient::Make());
  return std::unique_ptr<OidcVerifier>(
      new OidcVerifier(settings, std::move(authority), std::move(client)));
}

OidcVerifier::OidcVerifier(OidcSettings settings, std::string authority,
                           std::unique_ptr<HttpClient> client)
    : settings_(std::move(settings)),
      authority_(std::move(authority)),
      client_(std::move(client)) {}

OidcVerifier::~OidcVerifier() {
  stopping_ = true;
  client_->Wake();
}

Result<OidcVerifier::Identity> OidcVerifier::Verify(std::string_view token, SteadyTime arrival) {
  if (token.size() > kMaxJwtBytes) {
    return Error(Code::kUnauthenticated,
                 "the OIDC token is refused: it is longer than berth's limit of {}; have the "
                 "issuer put fewer groups or claims into it",
                 FormatBytes(kMaxJwtBytes));
  }
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const KeySet> keys = keys_;
  const bool may_be_stale = fetch_began_at_ < arrival;
  lock.unlock();

  const Result<boost::json::object> claims =
      keys != nullptr ? keys->Verify(token) : Error(Code::kNotFound, "there are no keys");
  if (claims.status().code() == Code::kNotFound && may_be_stale &&
      SteadyNow() - arrival < kIssuerTimeout) {
    refresher_.Wake();
    return Error(kAuthPending, "the keys of {} are being fetched", settings_.issuer);
  }
  if (keys == nullptr)
    return Error(Code::kUnavailable, "the server does not have the keys of {} yet; see its log",
                 settings_.issuer);
  Result<Identity> identity = claims.ok() ? ReadClaims(*claims, settings_) : claims.status();
  if (identity.ok()) return identity;
  return Error(Code::kUnauthenticated, "the OIDC token is refused: {}",
               MessageOf(identity.status()));
}

Duration OidcVerifier::Refresh() {
  const SteadyTime now = SteadyNow();
  if (fetch_ended_at_ && now < *fetch_ended_at_ + kMinFetchInterval)
    return *fetch_ended_at_ + kMinFetchInterval - now;
  Result<KeySet> keys = FetchKeys();
  fetch_ended_at_ = SteadyNow();
  const std::lock_guard lock(mutex_);
  fetch_began_at_ = now;
  if (std::exchange(fault_, keys.status()) != fault_ && !keys.ok() && !stopping_)
    LogWarning("cannot get the keys of {}: {}", settings_.issuer, MessageOf(fault_));
  if (!keys.ok()) return kMinFetchInterval;
  keys_ = std::make_shared<const KeySet>(*std::move(keys));
  return kKeyRefreshInterval;
}

Result<KeySet> OidcVerifier::FetchKeys() {
  const std::string& issuer = settings_.issuer;
  ASSIGN_OR_RETURN(const std::string page, Get(issuer + (issuer.ends_with('/') ? "" : "/") +
                                               ".well-known/openid-configuration"));
  const auto configuration = ParseJsonObject(page);
  RETURN_IF_ERROR(Within("its configuration", configuration.status()));
  if (const std::string named = StringMember(*configuration, "issuer"); named != issuer)
    return Invalid("it calls itself {}; give exactly that to --oidc-issuer", Quoted(named));
  const std::string url = StringMember(*configuration, "jwks_uri");
  RETURN_IF_ERROR(Within("jwks_uri", OidcSettings::CheckUrl(url)));
  ASSIGN_OR_RETURN(const std::string keys, Get(url));
  return KeySet::Parse(keys);
}

Result<std::string> OidcVerifier::Get(const std::string& url) {
  std::optional<Result<HttpClient::Response>> answer;
  const HttpClient::Id id = client_->Send(
      {.endpoint = std::make_shared<const HttpEndpoint>(HttpEndpoint{url, authority_}),
       .method = "GET",
       .idle_timeout = kIssuerTimeout},
      [&](Result<HttpClient::Response> response) { answer = std::move(response); });
  while (!answer && !stopping_) client_->Poll(kIssuerTimeout);
  client_->Cancel(id);
  if (!answer) return Error(Code::kCancelled, "the server is stopping");
  ASSIGN_OR_RETURN(HttpClient::Response response, *std::move(answer));
  if (response.status != 200)
    return Error(Code::kUnavailable, "{} answers with {}", Quoted(url), response.status);
  return std::move(response.body);
}

}  // namespace berth
