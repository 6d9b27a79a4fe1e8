#include "scheduler/explain/estimate.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "scheduler/explain/hold_reasons.h"
#include "scheduler/explain/policy_reasons.h"
#include "scheduler/feasibility/quota.h"

namespace berth {
namespace {

constexpr size_t kSampledNodes = 32;

// Predictions are often wrong by a large factor, and among many runs one mostly ends early. So the
// range runs from this part of the expected wait to this multiple of it. The backlog of all
// accounts is added to its end, because some of that will go first.
constexpr double kShortestWait = 1.0 / 32;
constexpr double kLongestWait = 3;

Duration Scaled(Duration duration, double factor) {
  return Duration(std::llround(
      std::min(static_cast<double>(duration.count()) * factor, 1000.0 * limits::kDurationMs)));
}

// Keeps seven binary digits, so that the members of a long array share few results.
double Coarse(double number) {
  int exponent = 0;
  const double fraction = std::frexp(number, &exponent);
  return std::ldexp(std::ceil(fraction * 128), exponent - 7);
}

// How much of what is freed goes to the unit's account: all of it, or its fair share if other
// accounts wait too.
double PartOfWhatIsFreed(ExplainContext& context, const Job& job, const Diagnosis& diagnosis) {
  double part = 0;
  for (const std::string& pool : diagnosis.pools) {
    const auto* account = context.shares().Find(ShareKey::AccountOf(context.state(), job, pool));
    const bool alone = account == nullptr || account->ShareHolder().pending.count() ==
                                                 context.shares().Find({pool})->pending.count();
    part = std::max(part, alone ? 1 : account->ShareHolder().fair);
  }
  return part;
}

// What can delay a job besides the load of nodes.
struct Limits {
  double rate = 0;  // The lowest rate limit, in starts a second. 0 for none.
  bool quota = false;
  bool fraction = false;  // A quota that shrinks with the pool.
  bool front_ends = false;
};

Limits LimitsOn(ExplainContext& context, const SchedulingUnit& unit, const Diagnosis& diagnosis) {
  const View& view = context.view();
  Limits limits;
  const auto note_rate = [&](const v1::RateLimit& limit) {
    if (limit.per_second() > 0 && (limits.rate == 0 || limit.per_second() < limits.rate))
      limits.rate = limit.per_second();
  };
  note_rate(view.scheduler.policy->rate_limit);
  for (const std::string& pool : diagnosis.pools) {
    const ShareTree::Node* account = context.AccountOf(unit.lead, pool);
    if (account == nullptr) continue;
    for (const ShareTree::Node* share : QuotaNodes(*account)) {
      if (const Queue* queue = view.state.queues.Find(share->key.queue))
        note_rate(queue->settings->rate_limit());
      for (const Quota& quota : share->quotas) {
        const bool takes_some = quota.resource == kMemory || unit.shape.lead().exclusive ||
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
bool IsReservationCertain(const ReservationInfo& reservation, const Competition& competition,
                          const Limits& limits) {
  return reservation.start_basis == Basis::kLimit && !competition.is_outranked &&
         !competition.others_may_overrun && !competition.others_will_wait && !limits.quota &&
         limits.rate == 0 && !limits.front_ends;
}

// Whether the timelines alone decide when the unit starts: only equal jobs wait, and they start in
// order.
bool IsOrderCertain(const Competition& competition, const Limits& limits) {
  return !competition.others_wait && !competition.others_will_wait && limits.rate == 0 &&
         !limits.fraction && !limits.front_ends &&
         // The jobs ahead could use up a quota, or preempt runs that then wait too.
         (competition.ahead == 0 || (!limits.quota && !competition.has_preemptible_runs));
}

}  // namespace

const Openings* StartEstimator::OpeningsFor(const SchedulingUnit& unit,
                                            const Diagnosis& diagnosis) {
  if (const auto found = openings_.find(&diagnosis); found != openings_.end())
    return &found->second;
  const auto quota = std::ranges::find_if(diagnosis.reasons, [](const v1::Reason& reason) {
    return reason.code() == v1::REASON_QUOTA || reason.code() == v1::REASON_QUOTA_RESERVED;
  });
  const bool on_nodes =
      !diagnosis.nodes.empty() && diagnosis.reasons.front().code() != v1::REASON_QUEUE_CORDONED;
  if (!on_nodes && (quota == diagnosis.reasons.end() || quota->needed() > quota->available()))
    return nullptr;
  const size_t most_nodes = std::max<int64_t>(nodes_left_, kSampledNodes);
  const Openings& openings = openings_[&diagnosis] =
      on_nodes ? Openings::OnNodes(context_, unit, diagnosis, {now_}, most_nodes)
               : Openings::UnderQuota(context_, *quota, {now_});
  nodes_left_ -= static_cast<int64_t>(openings.nodes());
  return &openings;
}

// The jobs ahead are counted by their total size and mean run time, and the account is assumed to
// get its fair share of what comes free.
std::optional<Openings::Start> StartEstimator::AfterJobsAhead(const SchedulingUnit& unit,
                                                              const Diagnosis& diagnosis,
                                                              const Openings& openings) {
  JobCensus& census = context_.census();
  const JobCensus::Ahead ahead = context_.AheadOf(unit.lead);
  const double own_size = census.SizeOf(unit.shape.lead());
  if (ahead.size <= 0 || own_size <= 0) return openings.first_fit();

  const auto own_members = static_cast<double>(unit.shape.parts.front().count);
  double members = ahead.size / own_size;
  if (diagnosis.nodes.empty()) {
    members = members / own_members + 1;
  } else if (const double part = PartOfWhatIsFreed(context_, unit.lead, diagnosis); part > 0) {
    members = std::round(members / part) + own_members;
  }
  double turnover = ahead.work / ahead.size;
  if (starts_.size() > kSampledNodes)
    std::tie(members, turnover) = std::pair(Coarse(members), Coarse(turnover));
  const Duration rounded = std::max(Scaled(std::chrono::seconds(1), turnover), Duration(1));
  const auto [entry, is_new] = starts_.try_emplace({&openings, members, rounded});
  if (is_new) entry->second = openings.WhenStarted(members, rounded);
  std::optional<Start> start = entry->second;
  if (start && !ahead.by_limits) start->basis = std::max(start->basis, Basis::kPrediction);
  return start;
}

std::optional<Openings::Start> StartEstimator::StartOfReady(const SchedulingUnit& unit) {
  const JobId id = unit.lead.id();
  // Its victims have been told to stop, and most do so at once.
  if (context_.ClaimOf(id) != nullptr) return Start{now_};
  const Diagnosis& diagnosis = diagnose_(unit);
  const Openings* openings = OpeningsFor(unit, diagnosis);
  if (openings == nullptr || !openings->first_fit()) return std::nullopt;

  const PoolSnapshot::Reservation* reservation = context_.ReservationOf(id);
  std::optional<Start> start = reservation != nullptr && diagnosis.waits_for_nodes
                                   ? Start{reservation->start, reservation->start_basis}
                                   : AfterJobsAhead(unit, diagnosis, *openings);
  if (!start) return std::nullopt;
  start = openings->AmongWindows(*start);
  if (const DeferredPreemption* deferral = context_.DeferralOf(id);
      deferral != nullptr && deferral->until < start->time)
    start = {deferral->until, Basis::kPrediction};
  if (diagnosis.reasons.front().code() == v1::REASON_RATE_LIMIT) {
    const auto starts = static_cast<double>(context_.AheadOf(unit.lead).jobs + 1);
    const double rate = LimitsOn(context_, unit, diagnosis).rate;
    if (rate > 0)
      start->time = std::max(start->time, now_ + Scaled(std::chrono::seconds(1), starts / rate));
  }
  return start;
}

std::optional<Openings::Start> StartEstimator::StartOf(const SchedulingUnit& unit) {
  const State& state = context_.state();
  if (unit.lead.shared().gang == nullptr)
    return unit.lead.IsHeld() ? WithRoom(unit, StartOfHeld(unit.lead)) : StartOfReady(unit);
  const Gang& gang = *state.gangs.Find(unit.lead.GangKey());
  if (gang.IsReady()) return StartOfReady(unit);
  std::optional<Start> start = gang.IsComplete() ? std::optional(Start{now_}) : std::nullopt;
  state.ForEachMember(gang, [&](const Job& member) {
    const std::optional<Start> own = start && member.IsHeld() ? StartOfHeld(member) : start;
    if (!own || own->time > start->time) start = own;
  });
  return WithRoom(unit, start);
}

std::optional<Openings::Start> StartEstimator::WithRoom(const SchedulingUnit& unit,
                                                        std::optional<Start> release) {
  const Openings* openings = release ? OpeningsFor(unit, diagnose_(unit)) : nullptr;
  if (openings == nullptr || !openings->first_fit()) return release;
  if (const Start& room = *openings->first_fit(); room.time > release->time)
    release = {room.time, std::max(room.basis, release->basis), {}, release->not_before};
  return openings->AmongWindows(*release);
}

Time StartEstimator::LimitOfRunInTheWay(const SchedulingUnit& unit) {
  const std::optional<JobId> id = UnforeseeableRun(unit);
  const Time end = id ? Tenancy::Of(*context_.state().FindJob(*id)).End() : Time::max();
  return end != Time::max() ? end : Time();
}

std::optional<StartEstimate> StartEstimator::Estimate(const SchedulingUnit& unit) {
  const std::optional<Start> start = StartOf(unit);
  if (!start) return std::nullopt;
  StartEstimate estimate{std::max(start->time, now_)};
  const Time from = std::max(start->not_before, now_);
  const Duration wait = estimate.time - from;
  if (start->basis != Basis::kLimit) {
    estimate.basis = v1::ESTIMATE_BASIS_PREDICTIONS;
    estimate.earliest = from + Scaled(wait, kShortestWait);
    estimate.latest = from + Scaled(wait, kLongestWait) + context_.census().Backlog();
  }
  estimate.is_guess = start->basis == Basis::kAge;
  // A run that has outlived its prediction may well go on to its limit.
  if (estimate.is_guess && unit.lead.IsReleased())
    estimate.latest = std::max(estimate.latest, LimitOfRunInTheWay(unit));
  if (!unit.lead.IsHeld() && FindOutranking(context_, unit) != nullptr) {
    if (estimate.earliest == Time()) estimate.earliest = estimate.time;
    estimate.latest = {};
  }
  return estimate;
}

std::optional<Time> StartEstimator::Promise(const SchedulingUnit& unit,
                                            const Competition& competition) {
  const Diagnosis& diagnosis = diagnose_(unit);
  const Shape& shape = unit.shape;
  // Unequal members are counted part by part, and may not fit together.
  if (!diagnosis.waits_for_nodes || shape.parts.size() > 1) return std::nullopt;
  // A gang gives up its reservation when it stops insisting, and has to get a new one.
  if (unit.insists_until > now_) return std::nullopt;
  const Limits limits = LimitsOn(context_, unit, diagnosis);
  if (const auto* reservation = context_.ReservationOf(unit.lead.id())) {
    // What is kept for free GPUs changes with each job that starts on one.
    const auto is_beside_gpus = [&](NodeId node) {
      return context_.GpuRuleOn(unit, context_.timelines().Of(node)) != GpuRule::kNone;
    };
    if (!IsReservationCertain(*reservation, competition, limits) ||
        (competition.others_wait && std::ranges::any_of(reservation->nodes, is_beside_gpus)))
      return std::nullopt;
    return std::max(reservation->start, now_);
  }
  if (!IsOrderCertain(competition, limits)) return std::nullopt;
  const Openings openings =
      Openings::OnNodes(context_, unit, diagnosis, {.now = now_, .only_limits = true}, SIZE_MAX);
  // An equal job that is behind this one can hold a reservation, and then starts first.
  if (!openings.first_fit() || openings.has_reserved()) return std::nullopt;
  if (competition.ahead == 0) return openings.first_fit()->time;
  // The jobs ahead could use up a shared machine.
  if (shape.time_limit == Duration() || openings.has_narrowed()) return std::nullopt;
  const auto start =
      openings.WhenStarted(static_cast<double>(competition.ahead + 1), shape.time_limit);
  return start ? std::optional(start->time) : std::nullopt;
}

std::optional<JobId> StartEstimator::UnforeseeableRun(const SchedulingUnit& unit) {
  const Diagnosis& diagnosis = diagnose_(unit);
  const Openings* openings = diagnosis.waits_for_nodes ? OpeningsFor(unit, diagnosis) : nullptr;
  if (openings == nullptr || !openings->first_fit()) return std::nullopt;
  const Start& start = *openings->first_fit();
  return start.basis == Basis::kAge && start.after != JobId() ? std::optional(start.after)
                                                              : std::nullopt;
}

}  // namespace berth
