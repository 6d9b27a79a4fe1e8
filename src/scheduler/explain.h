#pragma once

#include <absl/container/btree_map.h>

#include <map>
#include <optional>
#include <string>

#include "berth/v1/scheduling.pb.h"
#include "scheduler/diagnosis.h"

namespace berth {

// Says why the queued jobs of one view wait. It remembers what holds for a whole shape, so that a
// long list works that out once. `view` must outlive it.
class Explainer {
 public:
  // With `executor`, it looks only at the nodes of that one, which must have some.
  explicit Explainer(const View& view, std::string executor = "")
      : view_(view), executor_(std::move(executor)) {}

  // One line, with the binding cause first.
  std::string Reason(const Job& job);
  const std::vector<Diagnosis::Exclusion>& Exclusions(const Job& job) {
    return DiagnosisOf(WorkOf(job)).excluded;
  }
  // All of it, for the record's first member. It visits every live job. It leaves the ids and the
  // state to the caller.
  v1::Explanation Explain(
      const Job& job, Time now, const MayDo& may = [](Deed) { return true; });

 private:
  // What is scheduled for a job: itself, or its gang under the first member.
  struct Work {
    Job lead;
    Shape shape;
    std::string hold_up;  // Why a gang is not ready; empty if it is.
  };

  Work WorkOf(const Job& job) const;
  std::string ReasonFor(const Work& work);
  const Diagnosis& DiagnosisOf(const Work& work);
  const PoolOutlook::Reserved* ReservationOf(JobId id) const;
  const std::vector<NodeId>* ClaimOf(JobId id);
  std::string Name(const std::vector<NodeId>& nodes) const;

  const View& view_;
  std::string executor_;
  std::map<std::string, Diagnosis> diagnoses_;
  std::map<std::string, std::string> gang_reasons_;
  std::optional<absl::btree_map<JobId, std::vector<NodeId>>> claims_;
};

}  // namespace berth
