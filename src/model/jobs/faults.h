// Whose fault it is that a run did not succeed. Nodes and the server both go by this.
#pragma once

#include "berth/v1/types.pb.h"

namespace berth {

enum class Fault : uint8_t {
  // It would end the same way anywhere. It may use a retry, and says nothing about the node.
  kJob,
  // The node lacks something that the job names, such as its directory. If another node has that,
  // it is as kPlacement, and otherwise as kJob.
  kMissing,
  // The job moves, and uses no retry. The node may be good for other jobs.
  kPlacement,
  // The same, and the node takes no job until it works again.
  kNode,
};

inline Fault FaultOf(const v1::RunEnd& end) {
  switch (end.start_error()) {
    case v1::START_ERROR_NAME_SERVICE:
    case v1::START_ERROR_RESOURCES:
    case v1::START_ERROR_DISK:
    case v1::START_ERROR_KEEPER: return Fault::kNode;
    case v1::START_ERROR_PORT: return Fault::kPlacement;
    case v1::START_ERROR_ACCOUNT:
    case v1::START_ERROR_DIRECTORY:
    case v1::START_ERROR_PROGRAM:
    case v1::START_ERROR_OUTPUT_FILE: return end.node_fault() ? Fault::kPlacement : Fault::kMissing;
    default: break;
  }
  if (end.cause() == v1::CAUSE_LOST) return Fault::kNode;
  return end.node_fault() || end.loss() == v1::LOSS_NODE_FAULT ? Fault::kPlacement : Fault::kJob;
}

// Whether the run ended through no doing of the job's.
inline bool IsMishap(const v1::RunEnd& end) {
  return FaultOf(end) == Fault::kPlacement || FaultOf(end) == Fault::kNode;
}

// A host that cannot start runs takes no job until it works again, so no job needs to avoid it.
inline bool HasTakenItselfOut(const v1::RunEnd& end) {
  return end.start_error() != v1::START_ERROR_UNSPECIFIED && FaultOf(end) == Fault::kNode;
}

// Whether its node vanished, which some front ends count as a failure: see JobSpec.loss_is_failure.
inline bool IsPlainLoss(const v1::RunEnd& end) {
  return end.cause() == v1::CAUSE_LOST && !end.node_fault();
}

// Whether none of the job's processes ran.
inline bool NeverStarted(const v1::RunEnd& end, int64_t start_time_us) {
  return end.start_error() != v1::START_ERROR_UNSPECIFIED && start_time_us == 0;
}
inline bool NeverStarted(const v1::Run& run) {
  return NeverStarted(run.end(), run.start_time_us());
}

}  // namespace berth
