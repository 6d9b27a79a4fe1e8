#include "api/yarn/resource_manager/am_limit.h"

#include "api/yarn/resource_manager/asks.h"
#include "api/yarn/resource_manager/queues.h"
#include "model/validation/names.h"

namespace berth::yarn {
namespace {

// The lowest AM limit of the queues above an application's own, and of the cluster.
constexpr double kMinAncestorAmShare = 0.5;

// Sorts a queue's pending applications by descending priority, and then oldest first.
std::pair<int64_t, int32_t> PendingOrderKey(const Application& application) {
  return {-int64_t{application.submission().priority().value()}, application.number()};
}

// Returns the application's queue, each queue above it, and the root as an empty name.
std::vector<std::string> LevelsOf(const Application& application) {
  std::vector<std::string> levels = {application.record.queue()};
  while (!levels.back().empty()) levels.push_back(std::string(ParentQueue(levels.back())));
  return levels;
}

void CountMaster(Context& context, const Application& application, int sign) {
  for (const std::string& level : LevelsOf(application))
    context.am_resources[level].Add(ToResources(application.submission().size()), sign);
}

// Names the limit that the application's AM would exceed. Returns "" if it would exceed none.
std::string WhyOverAmLimit(Context& context, const Application& application) {
  for (const std::string& level : LevelsOf(application)) {
    Resources am_resources = context.am_resources[level];
    if (am_resources == Resources()) continue;
    am_resources.Add(ToResources(application.submission().size()));
    const double share = std::max(context.settings.master_share,
                                  level == application.record.queue() ? 0 : kMinAncestorAmShare);
    const Resources available = WithinLimits(context.state(), level, context.totals().capacity);
    if (am_resources.FitsIn(
            {PartOf(share, available.cpu_millis), PartOf(share, available.memory_bytes)}))
      continue;
    return fmt::format("application masters may hold {:g}% of {}, and others have that",
                       100 * share,
                       level.empty() ? "the NodeManagers" : fmt::format("queue '{}'", level));
  }
  return "";
}

void Activate(Context& context, Application& application) {
  context.activated.insert(application.number());
  CountMaster(context, application, 1);
}

}  // namespace

void AddToAmLimit(Context& context, Application& application) {
  if (application.current().state() != wire::ATTEMPT_SCHEDULED)
    return Activate(context, application);
  context.pending[application.record.queue()].insert(PendingOrderKey(application));
}

void RemoveFromAmLimit(Context& context, Application& application) {
  if (context.activated.erase(application.number()) > 0)
    return CountMaster(context, application, -1);
  const auto queue_pending = context.pending.find(application.record.queue());
  queue_pending->second.erase(PendingOrderKey(application));
  if (queue_pending->second.empty()) context.pending.erase(queue_pending);
}

void ActivateApplications(Context& context) {
  context.needs_activation = false;
  for (Application* next = nullptr;; next = nullptr) {
    // Among the queues whose first application fits, the one whose AMs hold the least memory goes
    // first.
    int64_t least = INT64_MAX;
    for (const auto& [queue, queue_pending] : context.pending) {
      Application& first = context.applications.at(queue_pending.begin()->second);
      const int64_t held = context.am_resources[queue].memory_bytes;
      if (held >= least || context.state().CordonOnQueue(queue) != nullptr ||
          !WhyOverAmLimit(context, first).empty())
        continue;
      next = &first;
      least = held;
    }
    if (next == nullptr) return;
    RemoveFromAmLimit(context, *next);
    Activate(context, *next);
    UpdateAsks(*next, next->submission().master_rows());
    UpdateDemands(context, *next);
  }
}

void ScheduleAmReview(Context& context) {
  if (context.am_review) return;
  context.am_review = context.timers.At(context.totals_expiry, [&context] {
    context.am_review.reset();
    context.needs_activation = true;
    for (const int32_t number : std::vector(context.activated.begin(), context.activated.end())) {
      Application& application = context.applications.at(number);
      if (application.current().state() != wire::ATTEMPT_SCHEDULED) continue;
      if (context.state().CordonOnQueue(application.record.queue()) == nullptr) {
        UpdateDemands(context, application);
        continue;
      }
      // The queue is cordoned, so the application becomes pending again.
      RemoveDemands(context, application);
      RemoveFromAmLimit(context, application);
      AddToAmLimit(context, application);
    }
  });
}

std::string PendingDiagnostics(Context& context, const Application& application) {
  const std::string& queue = application.record.queue();
  if (application.current().state() != wire::ATTEMPT_SCHEDULED)
    return "waiting for its master to register";
  if (const v1::Cordon* cordon = context.state().CordonOnQueue(queue))
    return fmt::format("waiting: queue '{}' is cordoned: {}", cordon->name(), cordon->reason());
  if (context.totals().nodes == 0) return "waiting: no NodeManager takes work";
  if (!ToResources(application.submission().size()).FitsIn(context.totals().largest))
    return "waiting: its master is larger than any NodeManager";
  if (context.activated.contains(application.number())) {
    return fmt::format("waiting for room for its master ({}) in queue '{}'",
                       FormatResources(ToResources(application.submission().size())), queue);
  }
  const Application& first = context.applications.at(context.pending.at(queue).begin()->second);
  return "waiting: " + WhyOverAmLimit(context, first);
}

}  // namespace berth::yarn
