#pragma once

#include <span>
#include <string>

#include "agent/host/spawn.h"
#include "base/time.h"

namespace berth {

// Whether this host can start runs, from its disks and from the starts that have failed. Its
// reasons are shown to every user, so they hold nothing of a job.
class HostHealth {
 public:
  // After a fault of the node it takes no run for some seconds, and twice as long each time until
  // one has started again.
  void NoteFailure(const v1::RunEnd& end, SteadyTime now);
  void NoteStart() { rest_ = kFirstRest; }
  // `folders` are those that runs need room in.
  void Check(std::span<const Path> folders, SteadyTime now);

  // Its message is empty while runs can start.
  const StartFailure& fault() const { return fault_; }

 private:
  static constexpr Duration kFirstRest = std::chrono::seconds(2);

  StartFailure fault_;
  SteadyTime rest_until_;
  Duration rest_ = kFirstRest;
};

}  // namespace berth
