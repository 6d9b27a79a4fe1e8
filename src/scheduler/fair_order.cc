#include "scheduler/fair_order.h"

#include <tuple>

namespace berth {

FairOrder::Rank FairOrder::Rank::Of(const Job& job) {
  return {job.submission->number, job.index, job.shared().priority};
}

bool FairOrder::Rank::operator<(const Rank& other) const {
  return std::tie(other.priority, number, index) < std::tie(priority, other.number, other.index);
}

void FairOrder::SetQueue(const Queue& queue) {
  Share& share = queues_[queue.name()];
  share.weight = queue.settings->weight();
  share.allocated = queue.allocated;
  Reorder(share);
}

void FairOrder::SetCapacity(const Resources& capacity) {
  if (capacity == capacity_) return;
  capacity_ = capacity;
  for (auto& [name, queue] : queues_) Reorder(queue);
}

void FairOrder::Reorder(Share& queue) {
  if (queue.place) order_.erase(*queue.place);
  queue.place.reset();
  if (queue.heads.empty()) return;
  queue.place = {DominantShare(queue.allocated, capacity_) / queue.weight,
                 queue.heads.begin()->first.job()};
  order_.emplace(*queue.place, &queue);
}

void FairOrder::AddHead(Lane& lane) {
  if (!lane.jobs.empty()) lane.queue->heads.emplace(*lane.jobs.begin(), &lane);
  Reorder(*lane.queue);
}

void FairOrder::Add(const Job& job) {
  auto& [needs, shape] = *shapes_.try_emplace(job.shared().requirements).first;
  shape.needs = &needs;
  Lane& lane = shape.lanes[job.shared().queue];
  if (lane.queue == nullptr) lane = {.queue = &queues_.at(job.shared().queue), .shape = &shape};

  const Rank rank = Rank::Of(job);
  const bool new_head = !lane.parked && (lane.jobs.empty() || rank < *lane.jobs.begin());
  if (new_head && !lane.jobs.empty()) lane.queue->heads.erase(*lane.jobs.begin());
  lane.jobs.insert(lane.jobs.end(), rank);
  if (new_head) AddHead(lane);
}

void FairOrder::Remove(const Job& job) {
  const auto shape = shapes_.find(job.shared().requirements);
  Lane& lane = shape->second.lanes.at(job.shared().queue);
  const Rank rank = Rank::Of(job);
  lane.jobs.erase(rank);
  if (lane.queue->heads.erase(rank) > 0) AddHead(lane);

  if (lane.jobs.empty()) shape->second.lanes.erase(job.shared().queue);
  if (shape->second.lanes.empty()) {
    set_aside_.erase(&shape->second);
    shapes_.erase(shape);
  }
}

std::optional<FairOrder::Turn> FairOrder::Next() {
  while (!order_.empty()) {
    Share& queue = *order_.begin()->second;
    const auto [rank, lane] = *queue.heads.begin();
    if (!lane->shape->set_aside) return Turn{rank.job(), *lane->shape->needs};
    lane->parked = true;
    queue.heads.erase(queue.heads.begin());
    Reorder(queue);
  }
  return std::nullopt;
}

void FairOrder::SetAside(const Requirements& needs) {
  Shape& shape = shapes_.at(needs);
  shape.set_aside = true;
  set_aside_.insert(&shape);
}

void FairOrder::Reconsider(const std::function<bool(const Requirements&)>& may_fit) {
  absl::erase_if(set_aside_, [&](Shape* shape) {
    if (!may_fit(*shape->needs)) return false;
    shape->set_aside = false;
    for (auto& [name, lane] : shape->lanes) {
      if (std::exchange(lane.parked, false)) AddHead(lane);
    }
    return true;
  });
}

}  // namespace berth
