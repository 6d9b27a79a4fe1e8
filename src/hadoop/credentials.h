// Hadoop's credentials file, which carries a container's tokens and secrets.
#pragma once

#include <map>

#include "base/status.h"
#include "hadoop/frames.h"

namespace berth::hadoop {

// Both maps are keyed by alias. Each token must already be serialized in Hadoop's Writable format.
std::string MakeCredentials(const std::map<std::string, std::string>& tokens,
                            const std::map<std::string, std::string>& secrets);

// Appends `token` under the empty alias. Because it comes last, Hadoop prefers it to an earlier
// token with that alias. `credentials` may be empty, or in the Writable or the protobuf format.
Result<std::string> AddToken(std::string_view credentials, const ipc::Token& token);

}  // namespace berth::hadoop
