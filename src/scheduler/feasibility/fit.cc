#include "scheduler/feasibility/fit.h"

#include "scheduler/feasibility/constraints.h"

namespace berth {

Fit::Fit(const Shape& shape, const Requirements& needs, const Node::Description& node)
    : shape_(shape),
      needs_(needs),
      node_(node),
      horizon_(Horizon::WhenEmpty()),
      request_{needs.resources, needs.MemoryOn(node.whole_capacity)},
      fits_(node.whole_slots > 0 && !needs.Shortage(node.whole_capacity, {}) && !Mismatch()) {}

Refusal Fit::Mismatch() const {
  const v1::NodeSpec& spec = node_.record.spec();
  if (const Refusal refusal = CheckConstraints(needs_.of_node, spec)) return refusal;
  if (!shape_.topology.DomainOf(spec)) return {v1::REASON_NO_TOPOLOGY_LABEL, shape_.topology.label};
  return {};
}

bool Fit::FitsAhead() const {
  // An empty node has only whole GPUs, so the totals tell, and nothing needs to be copied.
  if (horizon_.kind == Horizon::Kind::kWhenEmpty)
    return node_.slots > 0 && !needs_.Shortage(node_.capacity, {});
  return available().Fits(request_);
}

const Available& Fit::Compute() const {
  switch (horizon_.kind) {
    case Horizon::Kind::kNow:
      return horizon_.with_reserved ? timeline_->Free() : timeline_->Unreserved();
    case Horizon::Kind::kAfterEvictions:
      computed_ = timeline_->AfterEvictions(horizon_.with_reserved);
      break;
    case Horizon::Kind::kAtTime:
      computed_ = timeline_->At(horizon_.time, horizon_.with_reserved);
      break;
    case Horizon::Kind::kWhenEmpty:
      computed_ = timeline_ != nullptr ? Available::Of(node_)
                                       : Available::Of(node_.whole_capacity, node_.whole_slots);
      break;
  }
  available_ = &*computed_;
  return *computed_;
}

Refusal Fit::refusal() const {
  if (fits_) return {};
  if (const Refusal refusal = Mismatch()) return refusal;
  if (const auto resource = needs_.Shortage(node_.whole_capacity, {}))
    return {.code = v1::REASON_NODE_TOO_SMALL, .resource = *resource};
  if (timeline_ == nullptr) return {v1::REASON_NO_FREE_SLOT};
  if (!timeline_->IsUsable()) return Unusable();
  if (needs_.Shortage(node_.capacity, {})) return {v1::REASON_FOREIGN_WORK};
  return Occupied();
}

Refusal Fit::Unusable() const {
  if (timeline_->cordoned) return {v1::REASON_NODE_CORDONED};
  if (timeline_->has_stale_runs) return {v1::REASON_STALE_RUNS};
  return {timeline_->ready ? v1::REASON_OVERCOMMITTED : v1::REASON_NODE_NOT_CONNECTED};
}

Refusal Fit::Occupied() const {
  const bool is_now = horizon_.kind == Horizon::Kind::kNow;
  const Available& left = is_now ? timeline_->own.now : available();
  if (left.Fits(request_)) {
    // The node's own runs leave enough, so a reservation, claim, grant or shared machine withholds
    // it.
    return {timeline_->Free().Fits(request_) ? v1::REASON_RESERVED : timeline_->narrowed->cause};
  }
  if (left.slots <= 0) return {v1::REASON_NO_FREE_SLOT};
  const std::string_view resource = left.Shortage(request_);
  return {.code = v1::REASON_INSUFFICIENT_RESOURCE,
          .resource = resource,
          .needed = resource == kMemory ? request_.memory_bytes : needs_.resources.Amount(resource),
          .available = left.MostFor(request_, resource)};
}

FitForecast::FitForecast(const Shape& shape, const Requirements& needs, const Timeline& node,
                         const Query& query) {
  const NodeRequest request = node.RequestOf(needs);
  const auto less_taken = [&](Available available) {
    if (query.taken != nullptr) available.Subtract(*query.taken);
    return available;
  };
  const int64_t allowed =
      shape.topology.max_per_node - (query.taken != nullptr ? query.taken->slots : 0);
  members_when_empty =
      std::min({less_taken(Available::Of(*node.description)).Count(request), allowed, query.most});
  const auto count_at = [&](Time time) {
    const int64_t fitting = std::min(in_the_end.Count(request), members_when_empty);
    if (fitting > members) openings.push_back({time, fitting - std::exchange(members, fitting)});
  };

  in_the_end = less_taken(node.At(Time::min(), query.with_reserved));
  count_at(query.now);
  if (members >= members_when_empty) return;

  auto endings = node.Endings(query.now);
  if (node.reserved == nullptr || query.with_reserved) {
    for (const auto& [time, run] : endings) {
      in_the_end.Add(run->request(), run->gpus, 1);
      count_at(time);
    }
    return;
  }
  // Part of what a run frees may go to the reservation, so the amounts cannot just be added up.
  if (node.reserved->end != Time::max()) {
    endings.emplace_back(std::max(node.reserved->end, query.now), nullptr);
    std::ranges::sort(endings, {}, [](const auto& ending) { return ending.first; });
  }
  for (const auto& [time, run] : endings) {
    in_the_end = less_taken(node.At(time, /*with_reserved=*/false));
    count_at(time);
  }
}

}  // namespace berth
