#include "scheduler/explain/estimate.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/limits.h"
#include "scheduler/feasibility/domains.h"
#include "scheduler/feasibility/quota.h"

namespace berth {
namespace {

// From `time` on, `members` further members of one part fit on the node, which makes `total`.
struct NodeOpening {
  Time time;
  const Timeline* node = nullptr;
  size_t part = 0;
  int64_t members = 0;
  int64_t total = 0;
};

// The diagnosis lists the nodes for one part. The other parts may use any node of those pools.
std::vector<const Timeline*> NodesFor(const Timelines& timelines, const Shape& shape, size_t part,
                                      const Diagnosis& diagnosis) {
  std::vector<const Timeline*> nodes;
  nodes.reserve(diagnosis.nodes.size());
  for (const NodeId id : diagnosis.nodes) nodes.push_back(&timelines.Of(id));
  if (part == diagnosis.part) return nodes;
  std::set<std::string_view> pools;
  for (const Timeline* node : std::exchange(nodes, {})) pools.insert(node->description->pool);
  for (const Timeline& node : timelines) {
    if (pools.contains(node.description->pool) &&
        Fit(shape, *shape.parts[part].needs, node, Horizon::WhenEmpty()))
      nodes.push_back(&node);
  }
  return nodes;
}

std::vector<NodeOpening> FindOpenings(ExplainContext& context, const SchedulingUnit& unit,
                                      const Diagnosis& diagnosis, Time now) {
  const Shape& shape = unit.shape;
  context.timelines().LoadRuns();
  // A job that has yet to start cannot count on ending before a reservation.
  ReservationAccess access = context.AccessOf(unit);
  access.end = Time::max();

  std::vector<NodeOpening> openings;
  for (size_t part = 0; part < shape.parts.size(); ++part) {
    for (const Timeline* node : NodesFor(context.timelines(), shape, part, diagnosis)) {
      const FitForecast forecast(shape, *shape.parts[part].needs, *node,
                                 {.now = now, .with_reserved = access.MayUse(*node)});
      int64_t total = 0;
      for (const auto& [time, members] : forecast.openings)
        openings.push_back({time, node, part, members, total += members});
    }
  }
  return openings;
}

// When one domain first holds the whole shape.
std::optional<Time> FirstFit(const Shape& shape, std::vector<NodeOpening>& openings) {
  if (openings.empty()) return std::nullopt;
  if (shape.members == 1) return std::ranges::min(openings, {}, &NodeOpening::time).time;
  std::ranges::stable_sort(openings, {}, &NodeOpening::time);
  DomainCounter counter(shape);
  for (const NodeOpening& opening : openings) {
    if (counter.Add(*opening.node->description, opening.part, opening.total)) return opening.time;
  }
  return std::nullopt;
}

// The time by which `members` members of the first part have started, if each place is taken as
// soon as it opens, and again after every `turnover`. With 4 places that are open now and a
// turnover of 1 h, the tenth member starts in 2 h.
std::optional<Time> WhenStarted(double members, Duration turnover,
                                std::span<const NodeOpening> openings, Time earliest) {
  const auto have_started = [&](Time time) {
    double starts = 0;
    for (const NodeOpening& opening : openings) {
      if (opening.part != 0 || opening.time > time) continue;
      const int64_t rounds = 1 + (time - opening.time) / turnover;
      starts += static_cast<double>(opening.members) * static_cast<double>(rounds);
    }
    return starts >= members;
  };
  Time latest = earliest + std::chrono::milliseconds(limits::kDurationMs);
  if (!have_started(latest)) return std::nullopt;
  while (earliest < latest) {
    const Time middle = earliest + (latest - earliest) / 2;
    if (have_started(middle)) {
      latest = middle;
    } else {
      earliest = middle + Duration(1);
    }
  }
  return latest;
}

// How much of what is freed goes to the unit's account: all of it, or its fair share if other
// accounts wait too.
double PartOfWhatIsFreed(ExplainContext& context, const Job& job, const Diagnosis& diagnosis) {
  double part = 0;
  for (const std::string& pool : diagnosis.pools) {
    const auto* account = context.shares().Find(ShareKey::AccountOf(context.state(), job, pool));
    const bool alone = account == nullptr ||
                       account->pending.count() == context.shares().Find({pool})->pending.count();
    part = std::max(part, alone ? 1 : account->fair);
  }
  return part;
}

// What can delay a job besides the load of nodes.
struct Limits {
  bool rate = false;
  bool quota = false;
  bool fraction = false;  // A quota that shrinks with the pool.
  bool front_ends = false;
};

Limits LimitsOn(ExplainContext& context, const SchedulingUnit& unit, const Diagnosis& diagnosis) {
  const View& view = context.view();
  Limits limits{.rate = view.scheduler.policy->rate_limit.per_second() > 0};
  for (const std::string& pool : diagnosis.pools) {
    for (const auto* share = context.AccountOf(unit.lead, pool); share != nullptr;
         share = share->parent) {
      if (const Queue* queue = view.state.queues.Find(share->key.queue))
        limits.rate = limits.rate || queue->settings->rate_limit().per_second() > 0;
      for (const Quota& quota : share->quotas) {
        const bool takes_some = quota.resource == kMemory ||
                                QuotaRequest{unit.shape, unit.shape.total}.AmountOf(quota) > 0;
        if (!takes_some || !AppliesTo(quota, unit.shape.lead())) continue;
        limits.quota = true;
        limits.fraction = limits.fraction || quota.fraction.has_value();
      }
    }
  }
  // Demands wait and hold grants without being jobs, so Competition does not see them.
  limits.front_ends = view.scheduler.has_demands;
  return limits;
}

// Whether the job keeps its reservation until that starts, and nothing else stops it then.
bool IsReservationCertain(const Competition& competition, const Limits& limits) {
  return !competition.is_outranked && !competition.others_will_wait && !limits.quota &&
         !limits.rate && !limits.front_ends;
}

// Whether the timelines alone decide when the unit starts: only equal jobs wait, and they start in
// order.
bool IsOrderCertain(const Competition& competition, const Limits& limits,
                    std::span<const NodeOpening> openings) {
  if (competition.others_wait || competition.others_will_wait || limits.rate || limits.fraction ||
      limits.front_ends)
    return false;
  // An equal job that is behind this one can hold a reservation, and then starts first.
  const auto is_reserved = [](const NodeOpening& opening) {
    return opening.node->reserved != nullptr ||
           (opening.node->narrowed != nullptr &&
            opening.node->narrowed->cause == v1::REASON_RESERVED);
  };
  if (std::ranges::any_of(openings, is_reserved)) return false;
  if (competition.ahead == 0) return true;
  // The jobs ahead could use up a quota or a shared machine, or preempt runs that then wait too.
  return !limits.quota && !competition.has_preemptible_runs &&
         std::ranges::none_of(openings, [](const NodeOpening& opening) {
           return opening.node->narrowed != nullptr;
         });
}

}  // namespace

std::optional<StartEstimate> EstimateStart(ExplainContext& context, const SchedulingUnit& unit,
                                           const Diagnosis& diagnosis,
                                           const Competition& competition, Time now) {
  if (!diagnosis.waits_for_nodes) return std::nullopt;
  const Shape& shape = unit.shape;
  const Limits limits = LimitsOn(context, unit, diagnosis);
  const auto estimate = [&](Time time, bool is_certain) {
    // Unequal members are counted part by part, and may not fit together.
    return StartEstimate{std::max(time, now), is_certain && shape.parts.size() == 1
                                                  ? v1::ESTIMATE_BASIS_TIME_LIMITS
                                                  : v1::ESTIMATE_BASIS_APPROXIMATION};
  };
  if (const auto* reservation = context.ReservationOf(unit.lead.id())) {
    if (reservation->start == Time::max()) return std::nullopt;
    return estimate(reservation->start, IsReservationCertain(competition, limits));
  }

  const double part = PartOfWhatIsFreed(context, unit.lead, diagnosis);
  if (!competition.all_ahead_have_limits || part <= 0) return std::nullopt;
  std::vector<NodeOpening> openings = FindOpenings(context, unit, diagnosis, now);
  std::optional<Time> start = FirstFit(shape, openings);
  if (start && competition.size_ahead > 0) {
    const Duration mean_limit(std::llround(competition.work_ahead / competition.size_ahead));
    const double members =
        std::round(competition.size_ahead / part) + static_cast<double>(shape.parts.front().count);
    start = WhenStarted(members, mean_limit, openings, *start);
  }
  if (!start) return std::nullopt;
  return estimate(*start, IsOrderCertain(competition, limits, openings));
}

}  // namespace berth
