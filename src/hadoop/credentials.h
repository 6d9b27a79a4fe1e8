// The file of tokens and secrets that a container gets.
#pragma once

#include <map>

#include "base/status.h"
#include "hadoop/frames.h"

namespace berth::hadoop {

// Both are by alias. A token is as Hadoop writes one by itself.
std::string MakeCredentials(const std::map<std::string, std::string>& tokens,
                            const std::map<std::string, std::string>& secrets);

// Adds it with an empty alias, and last, so that it replaces another such. `credentials` may be
// empty, or in either of Hadoop's formats.
Result<std::string> AddToken(std::string_view credentials, const ipc::Token& token);

}  // namespace berth::hadoop
