// What an agent and its keeper agree on besides keeper.proto: a version, a timeout and a socket.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/os/files.h"
#include "base/time.h"

namespace berth {

inline constexpr uint32_t kKeeperProtocolVersion = 2;

// A keeper that takes longer than this to read a message counts as unresponsive, and starts none of
// the message's runs. See KeeperWatchdog.
inline constexpr Duration kKeeperTimeout = std::chrono::seconds(5);
// The message with which such a run ends. " on NODE" is appended to it.
inline constexpr std::string_view kLateLaunchMessage = "the keeper did not take it in time";

// Both return a non-blocking Unix socket. The socket file is in the agent's `folder`, whose path
// may be longer than a socket address allows.
Result<Fd> ListenAsKeeper(const Path& folder);
Result<Fd> ConnectToKeeper(const Path& folder);

}  // namespace berth
