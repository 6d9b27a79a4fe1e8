// Commands on users.
#pragma once

#include <string>

#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Changes a user's settings. The user need not have a token, because an OIDC issuer may vouch for
// them. The queue must exist.
Status ChangeUser(Recorder& recorder, const Policy& policy, const v1::UpdateUserRequest& change,
                  const std::string& author);

// Revokes the user's tokens, and deletes their settings, schedules and permissions in queues. It is
// kFailedPrecondition while they have unsettled jobs, and kNotFound if there is nothing to remove.
Result<v1::RemoveUserResponse> DeleteUser(Recorder& recorder, const std::string& name,
                                          const std::string& author);

// Fails if the queue is a user's default queue, whose jobs would be refused without it.
Status CheckIsNobodysDefault(const State& state, const std::string& queue);

// Fails if a new token names other groups than those that are set for its user, because they would
// have no effect.
Status CheckTokenGroups(const State& state, const v1::Token& token);

}  // namespace berth
