// Writes a State as a series of small parts, and reads it back. A snapshot leaves out settled jobs
// and idempotency keys, so it may be used only once history has caught up with the snapshot's row.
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

// Rebuilds a Model from the parts that WriteSnapshot wrote.
class SnapshotReader {
 public:
  // The caller must pass the parts in order, and must have checked that they are intact.
  Status Read(std::string_view bytes);
  // `sequence` is the log row of the state that was written.
  Model Finish(uint64_t sequence) &&;

 private:
  Model model_;
  stored::SnapshotPart part_;  // Reused between parts to save allocations.
  std::vector<Environment> environments_;
  std::vector<std::shared_ptr<const Template>> templates_;
  std::shared_ptr<const Submission> submission_;
};

}  // namespace berth
