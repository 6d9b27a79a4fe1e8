// Commands on queues.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"
#include "model/policy.h"

namespace berth {

// Null if the queue is missing or closed.
const Queue* FindOpenQueue(const State& state, const std::string& name);
// Like FindOpenQueue, but fails with a kNotFound that suggests a similar name, or the command that
// makes the queue.
Result<const Queue*> FindQueue(const State& state, const std::string& name);

// Makes a queue, and any of its ancestors that are missing.
Result<v1::Queue> AddQueue(Recorder& recorder, const Policy& policy, v1::Queue queue,
                           const std::string& author);
Result<v1::Queue> ChangeQueue(Recorder& recorder, const Policy& policy,
                              const v1::UpdateQueueRequest& change, const std::string& author);
// Makes the queue, or replaces all of its settings. Unlike AddQueue, it does not check that the
// classes, pools and resources of its limits exist.
Result<v1::Queue> StoreQueue(Recorder& recorder, v1::Queue queue, const std::string& author);

// What RemoveQueue does if the queue has jobs. A closed queue takes no more, and goes with the
// last.
enum class IfBusy { kRefuse, kClose };
Status RemoveQueue(Recorder& recorder, const std::string& name, const std::string& author,
                   IfBusy if_busy);
// Deletes the closed queues that have no job left.
void RemoveClosedQueues(Recorder& recorder);

}  // namespace berth
