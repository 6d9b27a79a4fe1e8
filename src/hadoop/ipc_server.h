// Hadoop IPC, as a server. The calls of one connection are served one after another.
#pragma once

#include <map>

#include "hadoop/frames.h"
#include "net/rpc.h"
#include "net/tcp_server.h"

namespace berth::hadoop {

// It has one of the two.
struct IpcCaller {
  std::string user;        // Whoever it says that it is.
  std::string identifier;  // Of the token that it has proved to hold.
};

struct IpcMethod {
  const Message* request_type = nullptr;
  // It must not block, and may move from the request. An error needs a Java class, except that
  // kUnavailable closes the connection, so that the client tries again.
  std::function<void(const IpcCaller&, Message& request, Reply<std::string>)> serve;
};

struct IpcProtocol {
  bool needs_token = false;  // Otherwise it takes none.
  std::map<std::string, IpcMethod> methods;
};

struct IpcService {
  std::map<std::string, IpcProtocol> protocols;
  std::string token_key;
  Networks admitted;
};

// NodeManagers make folders of that name.
Status ValidateUser(const std::string& user);

std::unique_ptr<Dialogue> OpenIpc(std::shared_ptr<const IpcService> service, const Ip& peer);

Result<std::unique_ptr<TcpServer>> ServeIpc(const Address& address, size_t most_connections,
                                            IpcService service);

}  // namespace berth::hadoop
