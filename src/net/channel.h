// What gRPC's clients and servers have in common.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "net/address.h"

namespace berth {

// Quietens gRPC's own log, whose errors reach users as a Status anyway.
void PrepareGrpc();

// Connects on first use, and never through a proxy named in the environment.
std::shared_ptr<grpc::Channel> MakeChannel(const Address& server);

// An empty token adds nothing.
void AddToken(grpc::ClientContext& context, const std::string& token);

Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const Status& status);

}  // namespace berth
