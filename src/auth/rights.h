// Rights, which are permissions that hold in every queue: their names, and who has been granted
// them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "net/caller.h"

namespace berth {

// The name of a right, such as "cancel_any_jobs". Most are Armada's names. `right` must not be
// kNone or kUse.
std::string_view WordOf(Right right);
// The names of the caller's rights other than kUse. For an administrator, only "administrator".
std::vector<std::string> RightsOf(const Caller& caller);

// Returns kPermissionDenied, with the cause, unless the caller has `right`.
Status CheckRight(const Caller& caller, Right right);

// The rights that --grant gives to users, groups, and OIDC scopes and claims.
class GrantedRights {
 public:
  // Parses "RIGHT=SUBJECT,...". A subject is user:NAME, group:NAME, scope:NAME, claim:NAME or
  // claim:NAME=VALUE.
  Status Add(std::string_view text);
  // Adds the rights of `subject`, such as "group:ops", to the caller.
  void Apply(const std::string& subject, Caller& caller) const;

 private:
  std::multimap<std::string, Right> by_subject_;
};

}  // namespace berth
