#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/host/helpers.h"
#include "base/ids.h"
#include "base/time.h"

namespace berth {

// When the disk of the runs' TMPDIRs is nearly out of room or of inodes, finds the run that is
// furthest over its share of that. A helper measures the folders, so nothing here blocks.
class DiskPressure {
 public:
  struct Folder {
    RunId run;
    Path path;
    double part = 0;             // Of the node's CPUs. It may have as much of the disk,
    int64_t reserved_bytes = 0;  // or this, if that is more.
    std::set<pid_t> processes;   // The files that they have open count, even if they have no name.
  };
  struct Culprit {
    RunId run;
    std::string held;  // As "44Mi" or "2900 files", and so is the next.
    std::string share;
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
  // The next three are in bytes, unless it is inodes that are short.
  bool counts_files_ = false;
  int64_t total_ = 0;
  int64_t used_ = 0;
  std::map<RunId, int64_t> last_sizes_;
  SteadyTime began_at_;
  SteadyTime due_;
};

}  // namespace berth
