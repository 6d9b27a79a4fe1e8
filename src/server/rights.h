#pragma once

// The rights that hold in every queue: their names, and who has been granted them.

#include <map>
#include <string>
#include <vector>

#include "net/caller.h"

namespace berth {

// "cancel_any_jobs", as Armada calls it. Not for kNone or kUse.
std::string_view WordOf(Right right);
// Those beyond kUse.
std::vector<std::string> RightsOf(const Caller& caller);

// Names the right that is missing.
Status CheckRight(const Caller& caller, Right right);

class Grants {
 public:
  // "RIGHT=SUBJECT,...". A subject is user:NAME, group:NAME, scope:NAME, claim:NAME or
  // claim:NAME=VALUE.
  Status Add(std::string_view text);
  // Gives the caller the rights of that subject.
  void Apply(const std::string& subject, Caller& caller) const;

 private:
  std::multimap<std::string, Right> by_subject_;
};

}  // namespace berth
