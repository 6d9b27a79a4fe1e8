// The keeper's own judgement of whether its host can start runs.
#pragma once

#include <span>
#include <string>

#include "agent/host/process/spawn.h"
#include "base/time.h"

namespace berth {

// Takes the node out of service while a disk is full, and for a while after a start has failed
// through the node's fault. Every user sees the reason, so it never includes anything from a job.
class HostHealth {
 public:
  // If the failure is the node's fault, the node takes no runs for 2 s. That time doubles with each
  // further fault, up to 5 minutes, until a run starts again.
  void NoteFailure(const v1::RunEnd& end, SteadyTime now);
  void NoteStart() { backoff_ = kMinBackoff; }
  // Updates fault(). `folders` are those in which runs need free space.
  void Check(std::span<const Path> folders, SteadyTime now);

  // Why no run can start. The message is empty while runs can.
  const StartFailure& fault() const { return fault_; }

 private:
  static constexpr Duration kMinBackoff = std::chrono::seconds(2);

  StartFailure fault_;
  SteadyTime backoff_until_;
  Duration backoff_ = kMinBackoff;
};

}  // namespace berth
