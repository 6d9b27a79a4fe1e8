// What gRPC's clients and servers have in common.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "base/time.h"
#include "net/address.h"

namespace berth {

// Quietens gRPC's own log, whose errors reach users as a Status anyway.
void PrepareGrpc();

// Starts the kUnavailable of a server that has done nothing with a call, because it stands by.
inline constexpr std::string_view kNotLeading = "this server does not lead";

struct ChannelSettings {
  Address address;
  bool is_secure = false;
  std::string authority;  // In PEM. Default: those of the system.
  // A server that has gone silent is given up within about twice this time.
  Duration patience = std::chrono::seconds(20);
};

// Connects on first use, and never through a proxy named in the environment.
std::shared_ptr<grpc::Channel> MakeChannel(const ChannelSettings& settings);

// An empty token adds nothing.
void AddToken(grpc::ClientContext& context, const std::string& token);

Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const Status& status);

}  // namespace berth
