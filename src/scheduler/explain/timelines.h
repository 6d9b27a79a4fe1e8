// The timelines of a view's nodes, for readers.
#pragma once

#include <vector>

#include "model/view.h"
#include "scheduler/feasibility/timeline.h"

namespace berth {

// Building them visits every node, but no job: at first the timelines have totals and no tenancies,
// which is enough for every horizon but Horizon::At. The view must outlive them.
class Timelines {
 public:
  explicit Timelines(const View& view);

  // In the order of the nodes' ids.
  auto begin() const { return timelines_.cbegin(); }
  auto end() const { return timelines_.cend(); }
  const Timeline& Of(NodeId node) const { return timelines_[IndexOf(node)]; }

  // Adds the live runs as tenancies. The first call visits every live job.
  void LoadRuns();

 private:
  size_t IndexOf(NodeId node) const;

  const View& view_;
  std::vector<Timeline> timelines_;
  bool has_runs_ = false;
};

}  // namespace berth
