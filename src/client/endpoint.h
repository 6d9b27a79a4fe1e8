#pragma once

#include <optional>
#include <string>

#include "base/state_folder.h"
#include "net/channel.h"

namespace berth {

// What the tokens that a server makes start with. After a "." they may have the pin of its
// authority.
inline constexpr std::string_view kTokenPrefix = "berth_";

// The servers of one cluster, and the token for them.
class Endpoint {
 public:
  // `server` is HOST:PORT, or several with commas between them. Each has TLS if it starts with
  // "https://", and not with "http://". Otherwise it has TLS unless it is on loopback and neither a
  // CA nor a pin is given.
  struct Flags {
    std::string server;
    std::string token;
    std::string state;
    std::string ca;  // A file.
  };

  // By flag, then the environment, then the user's config file, then the state folder. A token
  // from either file goes only to the server that the same place names. With no server to be found,
  // the kUnavailable says how to start one.
  static Result<Endpoint> Find(const Flags& flags);
  // The server of that folder, whatever else is set.
  static Result<Endpoint> InFolder(const StateFolder& folder, const std::string& token);
  // `authority` is in PEM, and may be empty.
  static Result<Endpoint> At(std::string_view servers, std::string token, std::string authority);

  // The user's config file.
  static Path ConfigFile();

  // A channel to the current server. It fails while a folder's server is down, because anyone could
  // then be listening at its address.
  Result<std::shared_ptr<grpc::Channel>> Connect();
  // Makes the next server the current one.
  void MoveOn() { current_ = (current_ + 1) % servers_.size(); }

  size_t size() const { return servers_.size(); }
  const Address& address() const { return servers_[current_].address; }
  bool is_secure() const { return servers_[current_].is_secure; }
  const std::string& token() const { return token_; }
  // In PEM; empty for the system's. That of a pin is there once it has connected.
  const std::string& authority() const { return authority_; }
  // Set if the server is this folder's.
  const std::optional<StateFolder>& folder() const { return folder_; }
  // As for Flags.
  std::string ToString() const;

 private:
  struct Server {
    Address address;
    bool is_secure = false;
  };

  Status ReadFolder();

  std::vector<Server> servers_;
  size_t current_ = 0;
  std::string token_;
  std::string authority_;
  std::optional<StateFolder> folder_;
  bool token_is_folders_ = false;
};

// A server as Endpoint::Flags has it.
std::string DescribeServer(const Address& address, bool is_secure);

// Whether no server has done anything with the call that failed so, and another may be tried.
bool WasNotServed(const Status& status);

}  // namespace berth
