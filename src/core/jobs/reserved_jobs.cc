#include "core/jobs/reserved_jobs.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/strings.h"
#include "model/window_rules.h"
#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/window_access.h"

namespace berth {
namespace {

// A node of a reservation, and the window that has it next. That is null if there is none.
struct ReservedNode {
  Time FreeUntil() const { return next != nullptr ? next->start : Time::max(); }

  const Node* node = nullptr;
  const Window* next = nullptr;
};

// The nodes that stay free for longest come first.
std::vector<ReservedNode> NodesByNextWindow(const State& state, const Window& own) {
  std::vector<const Window*> later;
  state.windows.ForEach([&](const auto& window) {
    if (window->start >= own.end) later.push_back(window.get());
  });
  std::ranges::stable_sort(later, {}, &Window::start);
  std::vector<ReservedNode> nodes;
  state.nodes.ForEach([&](const Node& node) {
    if (!WindowHasNode(own, node.name())) return;
    const auto next = std::ranges::find_if(
        later, [&](const Window* window) { return WindowHasNode(*window, node.name()); });
    nodes.push_back({&node, next != later.end() ? *next : nullptr});
  });
  std::ranges::stable_sort(nodes, std::greater(), &ReservedNode::FreeUntil);
  return nodes;
}

// The node with which the nodes so far hold the shape. Null if all of them do not.
const ReservedNode* LastNodeNeeded(const std::vector<ReservedNode>& nodes, const Shape& shape) {
  DomainCounter counter(shape);
  for (const ReservedNode& one : nodes) {
    if (counter.AddWhenEmpty(*one.node->description)) return &one;
  }
  return nullptr;
}

Status RefuseForNextWindow(const Window& own, const Window& next, const Shape& shape, Time start) {
  const std::string cause =
      shape.time_limit > Duration()
          ? fmt::format("with its time limit of {}", FormatDuration(shape.time_limit))
          : "without a time limit";
  // The room may shrink while the user types, so it is rounded down.
  const Duration room = next.start - start;
  const Duration minutes = std::chrono::floor<std::chrono::minutes>(room);
  return Error(Code::kFailedPrecondition,
               "this job could never start in the {}, because {} it could run into the {}; the "
               "longest that fits is --time {}",
               TitleOf(own.record), cause, TitleOf(next.record),
               FormatDuration(minutes > Duration() ? minutes : room));
}

}  // namespace

Status ResolveReservation(const State& state, v1::JobSpec& spec) {
  if (!spec.has_constraints()) return Ok();
  v1::Constraints& constraints = *spec.mutable_constraints();
  constraints.clear_reservation_id();
  if (constraints.reservation().empty()) return Ok();
  const Result<const Window*> window = FindWindow(state, constraints.reservation());
  // Front ends would take kNotFound to mean that the job's queue is missing.
  if (!window.ok()) {
    return Invalid("reservation: {}{}", MessageOf(window.status()),
                   spec.retry_of() != 0 ? "; to retry without it, add --reservation none" : "");
  }
  if ((*window)->IsMaintenance()) {
    return Invalid("reservation: {} is a maintenance window, in which no job runs",
                   Quoted(constraints.reservation()));
  }
  constraints.set_reservation_id((*window)->id());
  return Ok();
}

Status CheckFitsReservation(const State& state, const Shape& shape) {
  const Window* window = FindOwnWindow(state, shape.lead().constraints());
  if (window == nullptr) return Ok();
  DomainCounter counter(shape);
  bool fits = false;
  state.nodes.Scan(0, [&](const Node& node) {
    fits = WindowHasNode(*window, node.name()) && counter.AddWhenEmpty(*node.description);
    return !fits;
  });
  if (fits) return Ok();
  return Error(Code::kFailedPrecondition,
               "this job could never start in the {}, whose {} could not hold it; 'berth "
               "reservations {}' names the nodes",
               TitleOf(window->record), Plural(window->record.nodes_size(), "node"),
               window->record.name());
}

Time EarliestBegin(const v1::JobSpec& spec, Time now) {
  return std::max<Time>(FromMicros(spec.begin_time_us()),
                        now + std::chrono::milliseconds(spec.begin_after_ms()));
}

Status CheckStartsInReservation(const State& state, const Shape& shape, Time begin) {
  const Window* own = FindOwnWindow(state, shape.lead().constraints());
  if (own == nullptr || begin >= own->end) return Ok();
  // No later moment leaves more room before the next window.
  const Time start = std::max(begin, own->start);
  const WindowAccess access = WindowAccess::OfShortest(own, shape);
  const std::vector<ReservedNode> nodes = NodesByNextWindow(state, *own);
  std::vector<ReservedNode> open = nodes;
  std::erase_if(open, [&](const ReservedNode& one) {
    return one.next != nullptr && start > access.LastStartBefore(*one.next);
  });
  if (LastNodeNeeded(open, shape) != nullptr) return Ok();
  const ReservedNode* last = LastNodeNeeded(nodes, shape);
  if (last == nullptr || last->next == nullptr) return Ok();
  return RefuseForNextWindow(*own, *last->next, shape, start);
}

std::string_view WarningAboutReservation(const State& state, const v1::JobSpec& spec, Time now) {
  const Window* window = FindOwnWindow(state, spec.constraints());
  if (window == nullptr) return "";
  const Time start = std::max(window->start, EarliestBegin(spec, now));
  if (start >= window->end)
    return "the job begins after its reservation has ended, so it will run like any other";
  if (start + std::chrono::milliseconds(spec.time_limit_ms()) <= window->end) return "";
  return "the job's time limit passes the end of its reservation; it may run on then, unless "
         "another reservation needs the node";
}

}  // namespace berth
