// The three tokens, whose keys never change.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

using Token = ::hadoop::ipc::Token;

// With which an application master calls the server.
Token MasterToken(const stored::YarnCluster& cluster, const wire::AttemptId& attempt);
// With which the current attempt calls a NodeManager.
Token NodeToken(const stored::YarnCluster& cluster, const Application& application,
                const wire::NodeId& node);
Token ContainerToken(const Context& context, const Container& container);

wire::MasterKey KeyOf(const std::string& secret);

}  // namespace berth::yarn
