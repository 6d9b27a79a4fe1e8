#include "api/yarn/admission.h"

#include "api/yarn/asks.h"
#include "api/yarn/queues.h"
#include "model/names.h"

namespace berth::yarn {
namespace {

// The lowest AM limit of the queues above an application's own, and of the cluster.
constexpr double kShareAbove = 0.5;

// Sorts a queue's pending applications by descending priority, and then oldest first.
std::pair<int64_t, int32_t> PlaceInLine(const Application& application) {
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
    context.masters[level].Add(ToResources(application.submission().size()), sign);
}

// Names the limit that the application's AM would exceed. Returns "" if it would exceed none.
std::string WhyHeldBack(Context& context, const Application& application) {
  for (const std::string& level : LevelsOf(application)) {
    Resources masters = context.masters[level];
    if (masters == Resources()) continue;
    masters.Add(ToResources(application.submission().size()));
    const double share = std::max(context.settings.master_share,
                                  level == application.record.queue() ? 0 : kShareAbove);
    const Resources room = WithinLimits(context.state(), level, context.totals().capacity);
    if (masters.FitsIn({PartOf(share, room.cpu_millis), PartOf(share, room.memory_bytes)}))
      continue;
    return fmt::format("application masters may hold {:g}% of {}, and others have that",
                       100 * share,
                       level.empty() ? "the NodeManagers" : fmt::format("queue '{}'", level));
  }
  return "";
}

void Admit(Context& context, Application& application) {
  context.admitted.insert(application.number());
  CountMaster(context, application, 1);
}

}  // namespace

void Enter(Context& context, Application& application) {
  if (application.current().state() != wire::ATTEMPT_SCHEDULED) return Admit(context, application);
  context.held_back[application.record.queue()].insert(PlaceInLine(application));
}

void Leave(Context& context, Application& application) {
  if (context.admitted.erase(application.number()) > 0)
    return CountMaster(context, application, -1);
  const auto line = context.held_back.find(application.record.queue());
  line->second.erase(PlaceInLine(application));
  if (line->second.empty()) context.held_back.erase(line);
}

void AdmitMasters(Context& context) {
  context.masters_may_start = false;
  for (Application* next = nullptr;; next = nullptr) {
    // Among the queues whose first application fits, the one whose AMs hold the least memory goes
    // first.
    int64_t least = INT64_MAX;
    for (const auto& [queue, line] : context.held_back) {
      Application& first = context.applications.at(line.begin()->second);
      const int64_t held = context.masters[queue].memory_bytes;
      if (held >= least || context.state().CordonOnQueue(queue) != nullptr ||
          !WhyHeldBack(context, first).empty())
        continue;
      next = &first;
      least = held;
    }
    if (next == nullptr) return;
    Leave(context, *next);
    Admit(context, *next);
    SetRows(*next, next->submission().master_rows());
    Demand(context, *next);
  }
}

void ReviewMasters(Context& context) {
  if (context.review) return;
  context.review = context.timers.At(context.totals_until, [&context] {
    context.review.reset();
    context.masters_may_start = true;
    for (const int32_t number : std::vector(context.admitted.begin(), context.admitted.end())) {
      Application& application = context.applications.at(number);
      if (application.current().state() != wire::ATTEMPT_SCHEDULED) continue;
      if (context.state().CordonOnQueue(application.record.queue()) == nullptr) {
        Demand(context, application);
        continue;
      }
      // The queue is cordoned, so the application becomes pending again.
      Withdraw(context, application);
      Leave(context, application);
      Enter(context, application);
    }
  });
}

std::string WhyItWaits(Context& context, const Application& application) {
  const std::string& queue = application.record.queue();
  if (application.current().state() != wire::ATTEMPT_SCHEDULED)
    return "waiting for its master to register";
  if (const v1::Cordon* cordon = context.state().CordonOnQueue(queue))
    return fmt::format("waiting: queue '{}' is cordoned: {}", cordon->name(), cordon->reason());
  if (context.totals().nodes == 0) return "waiting: no NodeManager takes work";
  if (!ToResources(application.submission().size()).FitsIn(context.totals().largest))
    return "waiting: its master is larger than any NodeManager";
  if (context.admitted.contains(application.number())) {
    return fmt::format("waiting for room for its master ({}) in queue '{}'",
                       FormatResources(ToResources(application.submission().size())), queue);
  }
  const Application& first = context.applications.at(context.held_back.at(queue).begin()->second);
  return "waiting: " + WhyHeldBack(context, first);
}

}  // namespace berth::yarn
