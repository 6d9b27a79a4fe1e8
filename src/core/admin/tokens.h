// Commands on tokens.
#pragma once

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Stores the token with its author and times filled in, and deletes tokens that expired over 30
// days ago. A `lifetime` of zero means that it never expires. kAborted means that the id is taken.
Result<v1::Token> AddToken(Recorder& recorder, const Policy& policy, stored::Token token,
                           Duration lifetime, const std::string& author);

Result<v1::Token> RemoveToken(Recorder& recorder, const std::string& id, const std::string& author);

}  // namespace berth
