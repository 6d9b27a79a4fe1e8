#pragma once

#include <optional>
#include <string>

#include "base/state_folder.h"
#include "net/address.h"

namespace berth {

// A server, and the token for it.
struct Endpoint {
  struct Flags {
    std::string server;
    std::string token;
    std::string state;
  };

  // By flag, then the environment, then the user's config file, then the state folder. A token
  // from either file goes only to the server that the same place names. With no server to be found,
  // the kUnavailable says how to start one.
  static Result<Endpoint> Find(const Flags& flags);

  // The server of that folder, whatever else is set.
  static Result<Endpoint> InFolder(const StateFolder& folder, const std::string& token);

  // Call it before connecting again. It fails while the folder's server is down, because anyone
  // could then be listening at its address.
  Status Refresh();

  Address address;
  std::string token;
  std::optional<StateFolder> folder;  // Set if the server is this folder's.
  bool token_is_folders = false;
};

}  // namespace berth
