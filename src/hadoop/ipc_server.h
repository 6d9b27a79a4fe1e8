// A server of Hadoop IPC. The calls of one connection are served one after another.
#pragma once

#include <map>

#include "hadoop/frames.h"
#include "net/rpc/method.h"
#include "net/tcp/tcp_server.h"

namespace berth::hadoop {

// Who is calling. Either `user` or `identifier` is set.
struct IpcCaller {
  std::string user;        // The name that the client claims. It is not verified.
  std::string identifier;  // The identifier of the token that the client proved it holds.
};

struct IpcMethod {
  const Message* request_type = nullptr;
  // Must not block, and may move from `request`. An error must carry a Java class (see ThrownAs).
  // The exception is kUnavailable, which closes the connection so that the client retries.
  std::function<void(const IpcCaller&, Message& request, Reply<std::string>)> serve;
};

struct IpcProtocol {
  bool needs_token = false;  // If false, callers with a token are refused.
  std::map<std::string, IpcMethod> methods;
};

struct IpcService {
  std::map<std::string, IpcProtocol> protocols;
  // The key with which callers' tokens were signed.
  std::string token_key;
  Networks admitted;
};

// Checks that a user's name is safe as a file name, because NodeManagers make a folder for each
// user.
Status ValidateUser(const std::string& user);

// Starts the session for one connection. ServeIpc calls this for each peer.
std::unique_ptr<TcpSession> OpenIpc(std::shared_ptr<const IpcService> service, const Ip& peer);

Result<std::unique_ptr<TcpServer>> ServeIpc(const Address& address, size_t max_connections,
                                            IpcService service);

}  // namespace berth::hadoop
