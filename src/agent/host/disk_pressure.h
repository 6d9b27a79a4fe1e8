#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "agent/host/helpers.h"
#include "base/ids.h"
#include "base/time.h"

namespace berth {

// When the disk of the runs' TMPDIRs is nearly full, finds the run that is furthest over its share
// of that disk. A helper measures the folders, so nothing here blocks.
class DiskPressure {
 public:
  struct Folder {
    RunId run;
    Path path;
    double part = 0;             // Of the node's CPUs. It may have as much of the disk,
    int64_t reserved_bytes = 0;  // or this, if that is more.
  };
  struct Culprit {
    RunId run;
    int64_t bytes = 0;
    int64_t share_bytes = 0;
  };

  explicit DiskPressure(Helpers& helpers) : helpers_(helpers) {}

  // Whether it is time to Measure. `place` is on that disk.
  bool IsDue(const Path& place, SteadyTime now);
  void Measure(std::vector<Folder> folders, SteadyTime now);
  // Once for each Measure that finds one.
  std::optional<Culprit> TakeCulprit(SteadyTime now);

  // When IsDue or TakeCulprit must be called again, while there are runs.
  SteadyTime deadline() const { return due_; }

 private:
  Helpers& helpers_;
  std::unique_ptr<Helper> helper_;
  std::vector<Folder> folders_;
  int64_t disk_bytes_ = 0;
  SteadyTime began_at_;
  SteadyTime due_;
};

}  // namespace berth
