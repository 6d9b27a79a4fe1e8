// Permission checks for callers that berth has authenticated, on the REST API and the native API.
// Callers over Hadoop's IPC only claim a name, and are checked in ipc/protocols.cc.
#pragma once

#include "api/yarn/resource_manager/context.h"
#include "auth/permissions.h"

namespace berth::yarn {

// Allows the application's user, administrators, and anyone who has `verb` on its queue. Without a
// `verb`, allows only the first two.
Status CheckAllowed(const Context& context, const Caller& caller, std::optional<Verb> verb,
                    const Application& application);
// Returns the application whose id is `text`, if CheckAllowed passes.
Result<Application*> GetAllowedApplication(Context& context, const Caller& caller,
                                           std::optional<Verb> verb, const std::string& text);

// As SelectApplications, without the applications that `caller` may not see. `user` is the name
// that the caller acts under.
std::vector<const Application*> SelectVisible(Context& context,
                                              const wire::ApplicationFilter& filter,
                                              const Caller& caller, const std::string& user);

}  // namespace berth::yarn
