// Looking up a job on behalf of a caller.
#pragma once

#include "auth/permissions.h"
#include "model/validation/queue_rules.h"
#include "server/server.h"
#include "views/queries/selector.h"

namespace berth {

// Like FindJob, but fails unless the caller owns the job or may watch it.
inline Result<FoundJob> FindJobFor(Server& server, const Caller& caller, const std::string& id) {
  const auto view = server.feed().view();
  ASSIGN_OR_RETURN(FoundJob found, FindJob(id, view->state, server.views().history()));
  RETURN_IF_ERROR(CheckMay(view->state, caller, Verb::kWatch, found.job));
  return found;
}

}  // namespace berth
