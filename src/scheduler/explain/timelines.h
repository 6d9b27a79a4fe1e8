// The timelines of a view's nodes, for readers.
#pragma once

#include <span>
#include <vector>

#include "scheduler/explain/job_census.h"

namespace berth {

// Building them visits every node, but no job: at first the timelines have totals and no tenancies,
// which is enough for every Horizon but not for a FitForecast. The view must outlive them.
class Timelines {
 public:
  explicit Timelines(const View& view);

  // In the order of the nodes' ids.
  auto begin() const { return timelines_.cbegin(); }
  auto end() const { return timelines_.cend(); }
  size_t size() const { return timelines_.size(); }
  const Timeline& Of(NodeId node) const { return timelines_[places_[node]]; }

  // Adds the view's live runs as tenancies. Only the first call does anything.
  void LoadRuns(std::span<const JobCensus::Run> runs);

 private:
  const View& view_;
  std::vector<Timeline> timelines_;
  std::vector<uint32_t> places_;  // In `timelines_`, by id.
  bool has_runs_ = false;
};

}  // namespace berth
