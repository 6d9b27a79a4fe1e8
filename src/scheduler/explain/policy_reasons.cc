#include "scheduler/explain/policy_reasons.h"

#include "scheduler/feasibility/fit.h"

namespace berth {
namespace {

const Timeline& NodeOfRun(ExplainContext& context, const Job& job) {
  return context.timelines().Of(job.progress().node_id());
}

// The latest run for which `matches(const Job&)` holds, among those that have begun where the unit
// could run, while it waited.
template <class Matches>
const Job* FindPassing(ExplainContext& context, const SchedulingUnit& unit, Matches matches) {
  const v1::Run* own = unit.lead.LastRun();
  const int64_t since =
      own != nullptr ? own->end().end_time_us() : Micros(unit.lead.submission->time);
  for (const Job* job : context.census().latest_runs()) {
    const int64_t leased = job->LiveRun()->lease_time_us();
    if (leased < since) break;
    if ((leased > since || job->id().number > unit.lead.id().number) && matches(*job) &&
        Fit(unit.shape, unit.shape.lead(), NodeOfRun(context, *job), Horizon::WhenEmpty()))
      return job;
  }
  return nullptr;
}

// Where the paths of the two accounts part, the unit's side has its fair share or more, or has
// lately used more than the others.
std::optional<v1::Reason> WhyFairShare(ExplainContext& context, const SchedulingUnit& unit) {
  const Job* other = FindPassing(context, unit, [&](const Job& job) {
    return !context.census().AreInOneAccount(job, unit.lead);
  });
  if (other == nullptr) return std::nullopt;
  const std::string& pool = NodeOfRun(context, *other).description->pool;
  const auto is_above_other = [&](const ShareTree::Node* share) {
    const ShareTree::Node* theirs = context.AccountOf(*other, pool);
    while (theirs != nullptr && theirs != share) theirs = theirs->parent;
    return theirs != nullptr;
  };
  const ShareTree::Node* share = context.AccountOf(unit.lead, pool);
  while (share != nullptr && share->parent != nullptr && !is_above_other(share->parent))
    share = share->parent;
  if (share == nullptr) return std::nullopt;
  const bool has_share =
      share->shares.actual > 0 && share->shares.actual >= share->shares.fair * (1 - 1e-9);
  if (!has_share && !share->has_used_more) return std::nullopt;
  v1::Reason reason;
  reason.set_code(has_share ? v1::REASON_FAIR_SHARE : v1::REASON_PAST_USE);
  reason.set_pool(pool);
  reason.set_queue(share->key.queue);
  reason.set_name(share->key.user);
  return reason;
}

}  // namespace

const Job* FindOutranking(ExplainContext& context, const SchedulingUnit& unit) {
  const Job& own = unit.lead;
  return FindPassing(context, unit, [&](const Job& job) {
    return job.needs().urgency != own.needs().urgency
               ? job.needs().urgency > own.needs().urgency
               : job.priority() > own.priority() && context.census().AreInOneAccount(job, own);
  });
}

std::vector<v1::Reason> PolicyReasons(ExplainContext& context, const SchedulingUnit& unit,
                                      std::optional<JobId> unforeseeable) {
  std::vector<v1::Reason> reasons;
  if (const Job* job = FindOutranking(context, unit)) {
    v1::Reason& reason = reasons.emplace_back();
    reason.set_code(v1::REASON_OUTRANKED);
    reason.set_job(context.NameOf(job->id()));
    if (job->needs().urgency > unit.lead.needs().urgency)
      reason.set_priority_class(job->needs().class_name);
  }
  if (context.ReservationOf(unit.lead.id()) != nullptr) return reasons;
  if (auto reason = WhyFairShare(context, unit)) reasons.push_back(*std::move(reason));
  const auto is_younger = [&](const Job& job) { return job.id().number > unit.lead.id().number; };
  if (unforeseeable && FindPassing(context, unit, is_younger) != nullptr) {
    v1::Reason& reason = reasons.emplace_back();
    reason.set_code(v1::REASON_NO_FORESEEABLE_START);
    reason.set_job(context.NameOf(*unforeseeable));
  }
  return reasons;
}

}  // namespace berth
