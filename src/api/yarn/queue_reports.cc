#include "api/yarn/queue_reports.h"

#include <ranges>

#include "api/yarn/reports.h"
#include "api/yarn/resource_manager/queues.h"
#include "model/validation/names.h"

namespace berth::yarn {
namespace {

// Adds the queue `name` below the nearest queue above it that is in the tree.
QueueStatus& Insert(QueueStatus& parent, const std::string& name) {
  for (QueueStatus& child : parent.children | std::views::reverse) {
    if (IsWithinQueue(name, child.name)) return Insert(child, name);
  }
  return parent.children.emplace_back(QueueStatus{name});
}

// Adds the application's usage to `queue`, and to each queue on the way down to its own.
void Charge(QueueStatus& queue, const Application& application) {
  queue.used.Add(application.used);
  queue.containers += std::ssize(application.containers);
  queue.running += application.record.state() == wire::RUNNING ? 1 : 0;
  queue.accepted += application.record.state() == wire::ACCEPTED ? 1 : 0;
  for (QueueStatus& child : queue.children) {
    if (IsWithinQueue(application.record.queue(), child.name)) Charge(child, application);
  }
}

void ComputeCapacities(const State& state, const Resources& total, QueueStatus& queue) {
  queue.used_capacity = DominantShare(queue.used, total);
  if (total.cpu_millis > 0)
    queue.max_capacity = DominantShare(WithinLimits(state, queue.name, total), total);
  double weights = 0;
  for (const QueueStatus& child : queue.children) weights += child.weight;
  for (QueueStatus& child : queue.children) {
    child.capacity = child.weight / weights;
    child.absolute_capacity = child.capacity * queue.absolute_capacity;
    ComputeCapacities(state, total, child);
  }
}

// Includes `depth` levels of children; -1 includes all.
wire::QueueInfo InfoOf(const QueueStatus& queue, int depth) {
  wire::QueueInfo info;
  info.set_name(queue.name.empty() ? "root" : YarnNameOf(queue.name));
  info.set_path(queue.name.empty() ? "root" : "root." + info.name());
  info.set_capacity(static_cast<float>(queue.capacity));
  info.set_maximum_capacity(static_cast<float>(queue.max_capacity));
  info.set_current_capacity(static_cast<float>(queue.used_capacity / queue.absolute_capacity));
  info.set_state(queue.is_cordoned ? wire::QueueInfo::STOPPED : wire::QueueInfo::RUNNING);
  info.set_weight(static_cast<float>(queue.weight));
  info.set_preemption_disabled(false);
  info.set_most_parallel_applications(INT32_MAX);
  info.set_scheduler_type("CapacityScheduler");
  if (depth == 0) return info;
  for (const QueueStatus& child : queue.children) *info.add_children() = InfoOf(child, depth - 1);
  return info;
}

}  // namespace

QueueStatus BuildQueueTree(Context& context) {
  QueueStatus root;
  context.state().queues.ForEach([&](const Queue& queue) {
    if (!IsOpenToYarn(context.settings, queue.name())) return;
    QueueStatus& status = Insert(root, queue.name());
    status.weight = queue.settings->weight();
    status.is_cordoned = context.state().CordonOnQueue(queue.name()) != nullptr;
  });
  for (const auto& [number, application] : context.applications) {
    if (!application.has_ended() || !application.containers.empty()) Charge(root, application);
  }
  ComputeCapacities(context.state(), context.totals().capacity, root);
  return root;
}

wire::QueueResponse ReportQueue(Context& context, const wire::QueueRequest& request) {
  wire::QueueResponse response;
  const Result<std::string> name =
      request.name() == "root" ? "" : ResolveQueue(context, request.name());
  if (!name.ok()) return response;
  const QueueStatus root = BuildQueueTree(context);
  const QueueStatus* queue = &root;
  while (queue->name != *name) {
    queue = &*std::ranges::find_if(queue->children, [&](const QueueStatus& child) {
      return IsWithinQueue(*name, child.name);
    });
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
