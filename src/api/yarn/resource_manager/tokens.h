// Signs YARN's three kinds of token. Unlike Hadoop, berth never rolls their keys.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

using Token = ::hadoop::ipc::Token;

// The token with which an ApplicationMaster calls the ResourceManager.
Token AmRmToken(const stored::YarnCluster& cluster, const wire::AttemptId& attempt);
// The token with which the application's current attempt calls a NodeManager.
Token NmToken(const stored::YarnCluster& cluster, const Application& application,
              const wire::NodeId& node);
// The token that lets its holder start `container`, within kContainerExpiryInterval from now.
Token ContainerToken(const Context& context, const Container& container);

// Wraps a signing secret for a NodeManager, which verifies tokens with it.
wire::MasterKey MasterKeyOf(const std::string& secret);

}  // namespace berth::yarn
