// The location and the layout of the state folder.
#pragma once

#include <string>

#include "base/os/files.h"

namespace berth {

// Where a server and the agents of one machine keep their files, and where local clients look.
class StateFolder {
 public:
  // Uses `path` if it is not empty, then BERTH_STATE, then the default for this account and host.
  static StateFolder Choose(const std::string& path);

  const Path& path() const { return path_; }

  // Locked for as long as a server runs.
  Path lock() const { return path_ / "server.lock"; }
  // The server's gRPC address, in the form that --server takes. Valid only while the lock is held.
  Path address() const { return path_ / "server.address"; }
  // The output of a detached server.
  Path server_log() const { return path_ / "server.log"; }
  // The port that the server picked because the default one was busy, for its next start.
  Path saved_port(const std::string& protocol) const { return path_ / (protocol + ".port"); }
  Path token() const { return path_ / "token"; }
  // The certificate of the cluster's authority, while the server has TLS.
  Path authority() const { return path_ / "ca.crt"; }
  // Exists if the store has been moved to another database, and names that database.
  Path moved() const { return path_ / "moved"; }
  // The server and the token with which this machine's agent has joined.
  Path joined() const { return path_ / "joined.yaml"; }
  Path log() const { return path_ / "log.db"; }
  Path views() const { return path_ / "history.db"; }
  Path agents() const { return path_ / "agents"; }
  Path agent(const std::string& executor, const std::string& name) const {
    return agents() / executor / name;
  }

 private:
  explicit StateFolder(Path path) : path_(std::move(path)) {}

  Path path_;
};

}  // namespace berth
