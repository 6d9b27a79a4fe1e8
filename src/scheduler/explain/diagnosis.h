// Why a job that the scheduler has tried has no nodes. It is computed from a view when someone
// asks, so it costs the scheduler nothing.
#pragma once

#include <string>
#include <vector>

#include "scheduler/explain/context.h"

namespace berth {

struct Diagnosis {
  // The most important reason comes first. Never empty.
  std::vector<v1::Reason> reasons;
  // The nodes that do not take a member, grouped by cause. Each node counts once.
  std::vector<v1::Reason> exclusions;
  // Of a gang with unequal members, the exclusions are about the first part that does not fit.
  size_t part = 0;
  // The pools with a node that could hold a member.
  std::vector<std::string> pools;
  // The usable nodes that could hold a member, and where no quota blocks the job.
  std::vector<const AlikeNodes*> nodes;
  // Whether it would start once `nodes` had room. False if something else is in its way too.
  bool waits_for_nodes = false;
  // The job could never start. This stays set when `reasons` names only a cordon on its queue.
  bool is_unschedulable = false;
};

// For a gang that has an `insists_until`.
v1::Reason PreferenceReason(const SchedulingUnit& unit);

// It visits every group of nodes. With `executor`, it looks only at the nodes of that executor.
Diagnosis Diagnose(ExplainContext& context, const SchedulingUnit& unit, std::string_view executor);

}  // namespace berth
