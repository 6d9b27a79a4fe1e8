#include "scheduler/explain/openings.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "model/validation/names.h"
#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/layout.h"
#include "scheduler/feasibility/quota.h"

namespace berth {
namespace {

// An opening on one node, for one part of a shape, after which `total` members fit there.
struct NodeOpening : FitForecast::Opening {
  const Timeline* node = nullptr;
  size_t part = 0;
  int64_t total = 0;
};

// Every `step`th of the diagnosis's nodes, which are for one part. The other parts may use any node
// of those pools.
std::vector<const Timeline*> NodesFor(const Timelines& timelines, const Shape& shape, size_t part,
                                      const Diagnosis& diagnosis, size_t step) {
  std::vector<const Timeline*> nodes;
  std::set<std::string_view> pools;
  size_t at = 0;
  for (const AlikeNodes* group : diagnosis.nodes) {
    if (part != diagnosis.part) pools.insert(group->nodes().front()->description->pool);
    for (; at < group->nodes().size(); at += step) nodes.push_back(group->nodes()[at]);
    at -= group->nodes().size();
  }
  if (part == diagnosis.part) return nodes;
  nodes.clear();
  for (const Timeline& node : timelines) {
    if (pools.contains(node.description->pool) &&
        Fit(shape, *shape.parts[part].needs, node, Horizon::WhenEmpty()))
      nodes.push_back(&node);
  }
  return nodes;
}

// A window ends the runs that are left, and then keeps the job out unless it is its own.
FitForecast::Opening AfterWindows(FitForecast::Opening opening, const WindowAccess& access,
                                  const Windows* windows, Time now) {
  const Window* next = WindowFrom(windows, now);
  if (next != nullptr && next->start <= now) next = WindowFrom(windows, next->end);
  if (next != nullptr && opening.time > next->start) opening = {next->start, opening.members};
  const Time first = access.FirstStart(windows, opening.time);
  if (next != nullptr && first >= next->start) return {first, opening.members};
  opening.time = first;
  return opening;
}

Basis Weaker(Basis so_far, Basis last) {
  return std::max(std::min(so_far, Basis::kPrediction), last);
}

// When a gang that first fits at `loose` starts: once its preference is met, or its wait is over.
Openings::Start AfterInsisting(ExplainContext& context, const SchedulingUnit& unit,
                               const Diagnosis& diagnosis, std::span<const NodeOpening> openings,
                               const Openings::Start& loose) {
  if (loose.time >= unit.insists_until) return loose;
  const Shape& shape = unit.shape;
  std::vector<const Node::Description*> nodes;
  std::ranges::transform(NodesFor(context.timelines(), shape, 0, diagnosis, 1),
                         std::back_inserter(nodes),
                         [](const Timeline* node) { return node->description.get(); });
  const DomainTree tree(nodes, shape.topology.label,
                        LevelsFor(*context.view().scheduler.policy, shape));
  const DomainRoom when_empty(tree, [&](NodeId node) {
    return Fit(shape, shape.lead(), context.timelines().Of(node), Horizon::WhenEmpty()).members();
  });
  std::vector<RoomFrom> rooms;
  rooms.reserve(openings.size());
  for (const NodeOpening& opening : openings) {
    if (opening.part == 0 && opening.time < unit.insists_until)
      rooms.push_back({opening.time, opening.node->id(), opening.members});
  }
  const std::optional<Time> met = LayoutGoal(shape, when_empty).FirstMet(tree, rooms);
  if (!met) return {unit.insists_until, std::min(loose.basis, Basis::kPrediction)};
  if (*met <= loose.time) return loose;
  const Basis last = std::ranges::find(openings, *met, &NodeOpening::time)->basis;
  return {*met, Weaker(loose.basis, last)};
}

}  // namespace

Openings Openings::OnNodes(ExplainContext& context, const SchedulingUnit& unit,
                           const Diagnosis& diagnosis, const Foresight& foresight,
                           size_t most_nodes) {
  const Shape& shape = unit.shape;
  context.timelines().LoadRuns(context.census().runs());
  // A job that has yet to start cannot count on ending before a reservation.
  ReservationAccess access = context.AccessOf(unit);
  access.end = Time::max();

  size_t all = 0;
  for (const AlikeNodes* group : diagnosis.nodes) all += group->nodes().size();
  const bool insists = unit.insists_until > foresight.now;
  // A sample says nothing about domains, or about how unequal members fit together.
  const bool may_sample = shape.topology.label.empty() && shape.parts.size() == 1 && !insists;
  const size_t step = may_sample ? (all - 1) / most_nodes + 1 : 1;

  Openings result;
  result.access_ = context.WindowsFor(unit);
  if (result.access_.shape != nullptr) {
    result.shape_ = std::make_shared<const Shape>(shape);
    result.access_.shape = result.shape_.get();
  }
  result.now_ = foresight.now;
  result.needed_ = static_cast<double>(shape.parts.front().count);
  std::vector<NodeOpening> openings;
  for (size_t part = 0; part < shape.parts.size(); ++part) {
    for (const Timeline* node : NodesFor(context.timelines(), shape, part, diagnosis, step)) {
      ++result.nodes_;
      const FitForecast forecast(shape, *shape.parts[part].needs, *node,
                                 {foresight, access.MayUse(*node), context.GpuRuleOn(unit, *node)});
      int64_t total = 0;
      for (const FitForecast::Opening& opening : forecast.openings) {
        openings.push_back(
            {AfterWindows(opening, result.access_, node->windows.get(), foresight.now), node, part,
             total += opening.members});
      }
      result.has_reserved_ = result.has_reserved_ || node->windows != nullptr;
      if (node->narrowed == nullptr) continue;
      result.has_narrowed_ = true;
      result.has_reserved_ = result.has_reserved_ || node->reserved != nullptr ||
                             node->narrowed->cause == v1::REASON_RESERVED;
    }
  }
  std::ranges::stable_sort(openings, {}, &NodeOpening::time);

  const double weight =
      step > 1 ? static_cast<double>(all) / static_cast<double>(result.nodes_) : 1;
  DomainCounter counter(shape);
  double members = 0;
  Basis basis = Basis::kLimit;
  for (const NodeOpening& opening : openings) {
    basis = Weaker(basis, opening.basis);
    if (opening.part == 0) {
      if (!context.state().windows.empty()) {
        result.by_windows_[opening.node->windows.get()] +=
            weight * static_cast<double>(opening.members);
      }
      members += result.places_
                     .emplace_back(
                         Places{opening.time, weight * static_cast<double>(opening.members), basis})
                     .members;
    }
    if (result.first_fit_) continue;
    if (step > 1 || shape.members == 1
            ? members >= static_cast<double>(shape.members)
            : counter.Add(*opening.node->description, opening.part, opening.total))
      result.first_fit_ = {opening.time, basis, opening.after};
  }
  // The sample may hold too little for a gang that needs nearly all of the nodes.
  if (!result.first_fit_ && step > 1 && !openings.empty())
    result.first_fit_ = {openings.back().time, basis};
  if (insists && result.first_fit_)
    result.first_fit_ = AfterInsisting(context, unit, diagnosis, openings, *result.first_fit_);
  return result;
}

Time Openings::FirstOpen(Time time) const {
  while (!by_windows_.empty()) {
    double open = 0;
    Time next = Time::max();
    for (const auto& [windows, members] : by_windows_) {
      const Time first = access_.FirstStart(windows, time);
      open += first == time ? members : 0;
      if (first > time) next = std::min(next, first);
    }
    if (open + 1e-6 >= needed_ || next == Time::max()) break;
    time = next;
  }
  return time;
}

Openings::Start Openings::AmongWindows(Start start) const {
  start.time = FirstOpen(start.time);
  if (const Time first = FirstOpen(now_); first > now_)
    start.not_before = std::max(start.not_before, first);
  return start;
}

Openings Openings::UnderQuota(ExplainContext& context, const v1::Reason& reason,
                              const Foresight& foresight) {
  const Quota quota{.resource = reason.resource(), .priority_class = reason.priority_class()};
  const auto needed = static_cast<double>(reason.needed());
  Openings result;
  result.places_.push_back(
      {foresight.now, static_cast<double>(reason.available() - reason.in_use()) / needed});
  for (const auto& [job, run, node, is_terminating] : context.census().runs()) {
    if (!reason.queue().empty() && !IsWithinQueue(run.shared->queue, reason.queue())) continue;
    const int64_t taken = AmountTaken(quota, run);
    if (taken == 0 ||
        (reason.is_user_limit() && LimitedUserOf(run.shared->user()) != reason.name()))
      continue;
    if (!reason.pool().empty() && context.timelines().Of(node).description->pool != reason.pool())
      continue;
    const Ending end = is_terminating ? Ending{foresight.now} : run.ExpectedEnd(foresight);
    result.places_.push_back(
        {std::max(end.time, foresight.now), static_cast<double>(taken) / needed, end.basis});
  }
  result.nodes_ = result.places_.size();
  std::ranges::stable_sort(result.places_, {}, &Places::time);

  // What is free of a quota that is reserved goes to another job first.
  double missing =
      reason.code() == v1::REASON_QUOTA_RESERVED ? 1 + result.places_.front().members : 1;
  Basis basis = Basis::kLimit;
  for (Places& places : result.places_) {
    places.basis = basis = Weaker(basis, places.basis);
    missing -= places.members;
    if (!result.first_fit_ && (missing < 1e-9 || &places == &result.places_.back()))
      result.first_fit_ = {places.time, basis};
  }
  return result;
}

std::optional<Openings::Start> Openings::WhenStarted(double members, Duration turnover) const {
  const auto have_started = [&](Time time) {
    double starts = 0;
    for (auto places = places_.begin(); places != places_.end() && places->time <= time; ++places)
      starts += places->members * static_cast<double>(1 + (time - places->time) / turnover);
    return starts + 1e-6 >= members;
  };
  // The answer is a time at which a place opens. So the search goes by whole turnovers, and then
  // among the openings within the last of them.
  const Time first = first_fit_->time;
  int64_t enough = 0;
  for (; !have_started(first + enough * turnover); enough = 2 * enough + 1) {
    if (enough > std::chrono::milliseconds(limits::kDurationMs) / turnover) return std::nullopt;
  }
  for (int64_t too_few = (enough - 1) / 2; enough > too_few + 1;) {
    const int64_t middle = (too_few + enough) / 2;
    (have_started(first + middle * turnover) ? enough : too_few) = middle;
  }
  if (enough == 0) return first_fit_;

  const Time latest = first + enough * turnover;
  std::vector<Time> times;
  Basis basis = first_fit_->basis;
  for (auto places = places_.begin(); places != places_.end() && places->time <= latest; ++places) {
    times.push_back(latest - (latest - places->time) % turnover);
    basis = std::max(basis, places->basis);
  }
  std::ranges::sort(times);
  return Start{*std::ranges::partition_point(times, std::not_fn(have_started)), basis,
               first_fit_->after};
}

}  // namespace berth
