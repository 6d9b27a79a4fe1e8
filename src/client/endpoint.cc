#include "client/endpoint.h"

#include "base/system.h"
#include "base/text.h"
#include "net/field.h"

namespace berth {
namespace {

Result<Address> AddressOf(const StateFolder& folder) {
  if (!IsLocked(folder.lock())) {
    return Error(
        Code::kUnavailable,
        "no server is running in {}; start one with 'berth serve --detach', or name another "
        "with BERTH_SERVER or BERTH_STATE",
        folder.path().string());
  }
  const auto text = ReadFile(folder.address());
  if (text.status().code() == Code::kNotFound) {
    return Error(Code::kUnavailable, "the server in {} is starting or stopping; try again",
                 folder.path().string());
  }
  RETURN_IF_ERROR(text.status());
  return Address::Parse(Trim(*text));
}

Result<Endpoint::Flags> ReadUserConfig() {
  const Path file =
      Path(GetEnv("XDG_CONFIG_HOME").value_or(HomeFolder() + "/.config")) / "berth/config.yaml";
  Endpoint::Flags config;
  if (!Exists(file)) return config;
  RETURN_IF_ERROR(ReadOptionsFile(file, {{"server", "HOST:PORT", "", Store(config.server)},
                                         {"token", "TOKEN", "", Store(config.token)}}));
  return config;
}

// gRPC would stop the process over a header that is not printable ASCII.
Status CheckToken(const std::string& token) {
  if (std::ranges::all_of(token, [](char c) { return c >= ' ' && c <= '~'; })) return Ok();
  return Invalid("the token holds characters that no token has");
}

Result<Address> ParseServer(const std::string& text) {
  const bool has_port = text.find(':') != std::string::npos && !text.ends_with(']');
  ASSIGN_OR_RETURN(Address address,
                   Address::Parse(has_port ? text : fmt::format("{}:{}", text, kDefaultGrpcPort)));
  if (address.host.empty() || address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

}  // namespace

Result<Endpoint> Endpoint::Find(const Flags& flags) {
  const StateFolder folder = StateFolder::Choose(flags.state);
  const Result<Address> local = AddressOf(folder);
  ASSIGN_OR_RETURN(const Flags config, ReadUserConfig());

  const std::string server =
      flags.server.empty() ? GetEnv("BERTH_SERVER").value_or(config.server) : flags.server;
  Endpoint endpoint;
  ASSIGN_OR_RETURN(endpoint.address, server.empty() ? local : ParseServer(server));
  const auto is_it = [&](const Result<Address>& address) {
    return address.ok() && address->ToString() == endpoint.address.ToString();
  };

  endpoint.token = Trim(flags.token.empty() ? GetEnv("BERTH_TOKEN").value_or("") : flags.token);
  if (endpoint.token.empty() && (config.server.empty() || is_it(ParseServer(config.server)))) {
    endpoint.token = Trim(config.token);
  }
  if (is_it(local)) return InFolder(folder, endpoint.token);
  RETURN_IF_ERROR(CheckToken(endpoint.token));
  return endpoint;
}

Result<Endpoint> Endpoint::InFolder(const StateFolder& folder, const std::string& token) {
  RETURN_IF_ERROR(CheckToken(token));
  Endpoint endpoint{.token = token, .folder = folder, .token_is_folders = token.empty()};
  RETURN_IF_ERROR(endpoint.Refresh());
  return endpoint;
}

Status Endpoint::Refresh() {
  if (!folder) return Ok();
  ASSIGN_OR_RETURN(address, AddressOf(*folder));
  if (!token_is_folders) return Ok();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(folder->token()));
  token = Trim(text);
  return CheckToken(token);
}

}  // namespace berth
