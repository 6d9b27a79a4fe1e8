// Turns reasons into English. Everywhere else they are values, so no other code depends on these
// words, and they may change.
#pragma once

#include <span>
#include <string>

#include "berth/stored/events.pb.h"
#include "berth/v1/types.pb.h"

namespace berth {

// One line about a waiting job: "needs 4 CPUs, and 2 nodes are full; hosts/c could never hold it".
std::string DescribeReasons(std::span<const v1::Reason> reasons);

// Why nodes are ruled out, in words that fit any number of them: "no label zone=a".
std::string DescribeExclusion(const v1::Reason& reason);

// The causes of a REASON_UNSCHEDULABLE: "it needs 9 GPUs, and the largest node has 8 GPUs".
std::string DescribeUnschedulable(const v1::Reason& reason);

// Whether the reason has causes, and all are limits, so that the nodes are not to blame.
bool IsLargerThanLimits(const v1::Reason& reason);

// The target of a REASON_DEPENDENCY: "job 12", "job 12_3" or "the job set 'shards'".
std::string DescribeTarget(const v1::Reason& dependency);

// Why the scheduler preempts a run. `preemptor` is a short id, or empty for a front end. For a fair
// share, `user` is set if the victim is in the preemptor's own `queue`.
std::string DescribePreemption(stored::PreemptionKind kind, const std::string& preemptor,
                               const std::string& queue, const std::string& user);

}  // namespace berth
