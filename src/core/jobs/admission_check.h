#pragma once

#include <absl/container/btree_set.h>

#include <map>
#include <string>

#include "base/strings.h"
#include "scheduler/feasibility/admission.h"

namespace berth {

// Refuses the jobs of one request that could never start. Templates must be complete.
class AdmissionCheck {
 public:
  // Both must outlive it, and the state must not change meanwhile.
  AdmissionCheck(const State& state, const Policy& policy)
      : state_(state), admission_(state, policy) {}

  Status Check(const std::string& queue, const Shape& shape);
  Status CheckJob(const stored::Template& shared);
  // Of the gang that a new member joins. An id is free again once all of its jobs have ended.
  uint32_t GenerationFor(const stored::Template& shared);
  // The members must agree with those that came before, in this request or others. If they do not,
  // the error is kFailedPrecondition and they are not added.
  Status AddToGang(const stored::Template& shared, int64_t members);
  // After AddToGang. Checks the gang as a whole, if those were its last members.
  Status CheckGang(const stored::Template& shared);

 private:
  struct Forming {
    v1::Gang gang;
    bool requeue = true;
    Shape shape;
    int64_t arrived = 0;
    absl::btree_set<std::string> kinds;
  };

  const State& state_;
  Admission admission_;
  StringMap<Status> verdicts_;  // By queue and shape.
  std::map<std::string, Forming> gangs_;
  StringMap<bool> over_;  // Whether the latest gang of an id has ended.
};

}  // namespace berth
