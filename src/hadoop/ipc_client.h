// Hadoop IPC, as a client.
#pragma once

#include "hadoop/frames.h"
#include "net/tcp_client.h"

namespace berth::hadoop {

struct IpcCall {
  std::string protocol;
  std::string method;
  std::string request;
  // With a token the caller needs no name.
  std::optional<ipc::Token> token;
  std::string user;
};

// Makes one call on a new connection, and blocks.
Status CallIpc(TcpClient& connection, const IpcCall& call, google::protobuf::Message& response);

// An error says why it is not ready.
Status CheckNameNode(const Address& address);

}  // namespace berth::hadoop
