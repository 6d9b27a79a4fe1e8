// Refuses jobs that could never start, and members that do not match their gang.
#pragma once

#include <absl/container/btree_set.h>

#include <map>
#include <set>
#include <string>

#include "base/strings.h"
#include "scheduler/feasibility/admission.h"

namespace berth {

// Checks the jobs of one request, and caches the verdicts. Templates must have been completed by
// CompleteTemplate. A job that could never start is kFailedPrecondition.
class AdmissionCheck {
 public:
  // The state and the policy must outlive it, and the state must not change meanwhile.
  AdmissionCheck(const State& state, const Policy& policy, Time now)
      : state_(state), now_(now), admission_(state, policy) {}

  // The spec gives the queue and the begin time.
  Status Check(const v1::JobSpec& spec, const Shape& shape);
  Status CheckJob(const stored::Template& shared);
  // Refuses a preferred label that no node has, since it is most likely misspelt. A server that has
  // no nodes yet accepts any.
  Status CheckPreferredLabels(const v1::Gang& gang) const;
  // The generation of the gang that a new member joins. Once all jobs with a gang id have ended,
  // the id is free again and starts the next generation.
  uint32_t GenerationFor(const stored::Template& shared);
  // Adds members to a gang. They must agree with the earlier members, of this request or of others.
  // If they do not, the error is kFailedPrecondition and they are not added.
  Status AddToGang(const stored::Template& shared, int64_t members);
  // Call it after AddToGang. If that completed the gang, it checks that the gang could start as a
  // whole.
  Status CheckGang(const stored::Template& shared);

 private:
  struct FormingGang {
    v1::Gang gang;
    bool requeue = true;
    Shape shape;
    int64_t arrived = 0;
    absl::btree_set<std::string> kinds;
    std::set<int> notified;  // The events of JobSpec.notify.
  };

  const State& state_;
  Time now_;
  Admission admission_;
  StringMap<Status> verdicts_;  // By queue and shape, and in a reservation by begin time.
  std::map<std::string, FormingGang> gangs_;
  StringMap<bool> over_;  // For each gang id, whether its latest gang has ended.
};

}  // namespace berth
