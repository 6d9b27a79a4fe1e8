// gRPC channels for clients, and the helpers that clients and servers share.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "base/time.h"
#include "net/address.h"

namespace berth {

// Sets up the gRPC library, once per process. It silences gRPC's and protobuf's logs unless
// GRPC_VERBOSITY is set, because their errors reach users as a Status anyway.
void PrepareGrpc();

// The start of the kUnavailable message with which a standby refuses a call. Such a call had no
// effect.
inline constexpr std::string_view kNotLeading = "this server does not lead";

struct ChannelSettings {
  Address address;
  bool is_secure = false;
  std::string authority;  // The CA to trust, in PEM. By default, the system's CAs.
  // The keepalive interval and timeout. A silent server is given up within about twice this time.
  Duration timeout = std::chrono::seconds(20);
};

// Connects on first use, and never through a proxy named in the environment.
std::shared_ptr<grpc::Channel> MakeChannel(const ChannelSettings& settings);

// An empty token adds nothing.
void AddToken(grpc::ClientContext& context, const std::string& token);

Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const Status& status);

}  // namespace berth
