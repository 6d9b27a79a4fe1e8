// A blocking client of Hadoop IPC.
#pragma once

#include "hadoop/frames.h"
#include "net/tcp/tcp_client.h"

namespace berth::hadoop {

struct IpcCall {
  std::string protocol;
  std::string method;
  std::string request;
  // The caller is identified by `token` if it is set, and otherwise by `user`.
  std::optional<ipc::Token> token;
  std::string user;
};

// Sends the greeting, authenticates and makes one call. `connection` must be new.
Status CallIpc(TcpClient& connection, const IpcCall& call, google::protobuf::Message& response);

// OK if the NameNode answers and has left safe mode. Otherwise the error says why it is not ready.
Status CheckNameNode(const Address& address);

}  // namespace berth::hadoop
