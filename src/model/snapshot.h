// A State as a series of small parts. Settled jobs and keys are left out, so a snapshot is good
// only once history has caught up with its row.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/model.h"

namespace berth {

// Calls `write` with each part in order, and stops at its first error.
Status WriteSnapshot(const State& state, const std::function<Status(std::string_view)>& write);

class SnapshotReader {
 public:
  // Parts must come whole and in order; the caller checks that.
  Status Read(std::string_view bytes);
  // `sequence` is that of the state that was written.
  Model Finish(uint64_t sequence) &&;

 private:
  Model model_;
  stored::SnapshotPart part_;  // Kept for its allocations.
  std::vector<Environment> environments_;
  std::vector<std::shared_ptr<const Template>> templates_;
  std::shared_ptr<const Submission> submission_;
};

}  // namespace berth
