#pragma once

#include <optional>

#include "model/model.h"
#include "scheduler/fair_order.h"
#include "scheduler/free_room.h"

namespace berth {

struct Placement {
  JobId job;
  NodeId node = 0;
};

// The policy. It follows the model and proposes; the core verifies and acts. It is incremental: a
// shape that does not fit is not tried again until a node that could hold it gains room.
class Scheduler final : public ModelObserver {
 public:
  void SetReady(NodeId node, bool ready) { room_.SetReady(node, ready); }

  // The first job in fair order that fits somewhere. The same again until the model changes.
  std::optional<Placement> Propose();

  void OnQueue(const Queue& queue) override { order_.SetQueue(queue); }
  void OnQueueDeleted(const std::string& name) override { order_.DeleteQueue(name); }
  void OnNode(const Node& node) override { room_.Update(node); }
  void OnQueued(const Job& job) override { order_.Add(job); }
  void OnDequeued(const Job& job) override { order_.Remove(job); }

 private:
  FairOrder order_;
  FreeRoom room_;
};

}  // namespace berth
