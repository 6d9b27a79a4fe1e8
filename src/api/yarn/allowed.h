// Which applications are within the reach of a caller who has a token.
#pragma once

#include "api/yarn/context.h"
#include "server/permissions.h"

namespace berth::yarn {

// Without a verb it is for the owner alone.
Status CheckAllowed(const Context& context, const Caller& caller, std::optional<Verb> verb,
                    const Application& application);
// The one whose id is `text`, if that is allowed.
Result<Application*> ApplicationOf(Context& context, const Caller& caller, std::optional<Verb> verb,
                                   const std::string& text);

// As Select, for a caller who acts as `user`.
std::vector<const Application*> SelectVisible(Context& context,
                                              const wire::ApplicationFilter& filter,
                                              const Caller& caller, const std::string& user);

}  // namespace berth::yarn
