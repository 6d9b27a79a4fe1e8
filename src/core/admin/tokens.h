#pragma once

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Fills in its author and its times, and forgets the tokens that expired long ago.
Result<v1::Token> AddToken(Recorder& recorder, const Policy& policy, stored::Token token,
                           Duration lifetime, const std::string& author);

Result<v1::Token> RemoveToken(Recorder& recorder, const std::string& id, const std::string& author);

}  // namespace berth
