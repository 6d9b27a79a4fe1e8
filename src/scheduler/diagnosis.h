// Why queued work has no nodes. Worked out from a view when someone asks, so it costs the scheduler
// nothing.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scheduler/outlook.h"
#include "scheduler/shape.h"

namespace berth {

// What not every user may do.
enum class Deed {
  kChangeJob,
  kReprioritizeJob,
  kChangeQueue,
  kUncordonQueue,
  kUncordonNode,
  kUncordonExecutor,
  kTendNodes,
};
// Whether the reader of an explanation may do that.
using MayDo = std::function<bool(Deed)>;

struct Diagnosis {
  struct Advice {
    bool operator==(const Advice&) const = default;

    std::string text;
    std::vector<Deed> takes;
    std::string otherwise;  // For a reader who may not do all that it takes.
  };
  struct Exclusion {
    std::string cause;
    int64_t nodes = 0;
  };

  std::vector<std::string> causes;  // The binding one first. Never empty.
  std::vector<Exclusion> excluded;
  std::vector<Advice> advice;
  std::vector<std::string> pools;  // Where it could fit.
  // The usable nodes that could hold a member. Empty if more than their load is in its way.
  std::vector<NodeId> nodes;
};

// For the job's queue and owner, and a shape that is its own or its gang's. It visits every node,
// and with `executor` looks only at the nodes of that one.
Diagnosis Diagnose(const View& view, const Job& job, const Shape& shape,
                   std::string_view executor = "");

}  // namespace berth
