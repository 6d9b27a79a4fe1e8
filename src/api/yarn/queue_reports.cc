#include "api/yarn/queue_reports.h"

#include <ranges>

#include "api/yarn/queues.h"
#include "api/yarn/reports.h"
#include "model/names.h"

namespace berth::yarn {
namespace {

// Adds the queue `name` below the nearest queue above it that is in the tree.
QueueSight& Insert(QueueSight& parent, const std::string& name) {
  for (QueueSight& child : parent.children | std::views::reverse) {
    if (IsWithinQueue(name, child.name)) return Insert(child, name);
  }
  return parent.children.emplace_back(QueueSight{name});
}

// Adds the application's usage to `queue`, and to each queue on the way down to its own.
void Charge(QueueSight& queue, const Application& application) {
  queue.used.Add(application.used);
  queue.containers += std::ssize(application.containers);
  queue.running += application.record.state() == wire::RUNNING ? 1 : 0;
  queue.accepted += application.record.state() == wire::ACCEPTED ? 1 : 0;
  for (QueueSight& child : queue.children) {
    if (IsWithinQueue(application.record.queue(), child.name)) Charge(child, application);
  }
}

void Apportion(const State& state, const Resources& capacity, QueueSight& queue) {
  queue.used_part = DominantShare(queue.used, capacity);
  if (capacity.cpu_millis > 0)
    queue.most = DominantShare(WithinLimits(state, queue.name, capacity), capacity);
  double weights = 0;
  for (const QueueSight& child : queue.children) weights += child.weight;
  for (QueueSight& child : queue.children) {
    child.part = child.weight / weights;
    child.absolute_part = child.part * queue.absolute_part;
    Apportion(state, capacity, child);
  }
}

// Includes `depth` levels of children; -1 includes all.
wire::QueueInfo InfoOf(const QueueSight& queue, int depth) {
  wire::QueueInfo info;
  info.set_name(queue.name.empty() ? "root" : YarnNameOf(queue.name));
  info.set_path(queue.name.empty() ? "root" : "root." + info.name());
  info.set_capacity(static_cast<float>(queue.part));
  info.set_maximum_capacity(static_cast<float>(queue.most));
  info.set_current_capacity(static_cast<float>(queue.used_part / queue.absolute_part));
  info.set_state(queue.is_cordoned ? wire::QueueInfo::STOPPED : wire::QueueInfo::RUNNING);
  info.set_weight(static_cast<float>(queue.weight));
  info.set_preemption_disabled(false);
  info.set_most_parallel_applications(INT32_MAX);
  info.set_scheduler_type("CapacityScheduler");
  if (depth == 0) return info;
  for (const QueueSight& child : queue.children) *info.add_children() = InfoOf(child, depth - 1);
  return info;
}

}  // namespace

QueueSight SeeQueues(Context& context) {
  QueueSight root;
  context.state().queues.ForEach([&](const Queue& queue) {
    if (!IsOpen(context.settings, queue.name())) return;
    QueueSight& sight = Insert(root, queue.name());
    sight.weight = queue.settings->weight();
    sight.is_cordoned = context.state().CordonOnQueue(queue.name()) != nullptr;
  });
  for (const auto& [number, application] : context.applications) {
    if (!application.has_ended() || !application.containers.empty()) Charge(root, application);
  }
  Apportion(context.state(), context.totals().capacity, root);
  return root;
}

wire::QueueResponse ReportQueue(Context& context, const wire::QueueRequest& request) {
  wire::QueueResponse response;
  const Result<std::string> name =
      request.name() == "root" ? "" : ResolveQueue(context, request.name());
  if (!name.ok()) return response;
  const QueueSight root = SeeQueues(context);
  const QueueSight* queue = &root;
  while (queue->name != *name) {
    queue = &*std::ranges::find_if(
        queue->children, [&](const QueueSight& child) { return IsWithinQueue(*name, child.name); });
  }
  wire::QueueInfo& info = *response.mutable_queue() = InfoOf(*queue, !request.with_children() ? 0
                                                                     : request.recursive()    ? -1
                                                                                              : 1);
  if (!request.with_applications()) return response;
  for (const auto& [number, application] : context.applications) {
    if (!application.has_ended() &&
        (name->empty() || IsWithinQueue(application.record.queue(), *name)))
      *info.add_applications() = Report(context, application, "");
  }
  return response;
}

}  // namespace berth::yarn
