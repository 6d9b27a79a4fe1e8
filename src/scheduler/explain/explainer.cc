#include "scheduler/explain/explainer.h"

#include "scheduler/explain/estimate.h"
#include "scheduler/explain/hold_reasons.h"
#include "scheduler/explain/wording.h"
#include "scheduler/feasibility/admission.h"

namespace berth {
namespace {

Explainer::Summary SummaryOf(std::span<const v1::Reason> reasons) {
  return {reasons.front().code(), DescribeReasons(reasons)};
}

v1::Reason ReasonOnNodes(v1::ReasonCode code, const State& state, std::span<const NodeId> nodes) {
  v1::Reason reason;
  reason.set_code(code);
  reason.set_nodes(std::ssize(nodes));
  reason.set_node(state.nodes.Find(nodes.front())->name());
  return reason;
}

void SetReasons(std::span<const v1::Reason> reasons, v1::Explanation& out) {
  out.set_reason(DescribeReasons(reasons));
  out.mutable_reasons()->Add(reasons.begin(), reasons.end());
}

void SetAdvice(const std::vector<std::string>& advice, v1::Explanation& out) {
  out.mutable_advice()->Add(advice.begin(), advice.end());
}

v1::Explanation ExplainHeld(const View& view, const Job& job, const MayDo& may) {
  const v1::Reason reason = WhyHeld(view, job);
  v1::Explanation out;
  SetReasons({&reason, 1}, out);
  SetAdvice(AdviseOnHold(job, reason, may), out);
  if (const auto time = RetryTime(view, job)) {
    // It may have to wait for nodes after that.
    out.set_estimated_start_time_us(Micros(*time));
    out.set_estimate_basis(v1::ESTIMATE_BASIS_APPROXIMATION);
  }
  return out;
}

}  // namespace

void Explainer::LookOnlyAt(const std::string& executor) {
  if (std::exchange(executor_, executor) == executor) return;
  diagnoses_.clear();
  gang_summaries_.clear();
}

std::optional<v1::Reason> Explainer::WhyNotScheduled(const SchedulingUnit& unit) {
  const State& state = context_.state();
  if (unit.lead.shared().gang != nullptr) {
    if (auto reason = WhyGangIsNotReady(context_.view(), *state.gangs.Find(unit.lead.GangKey())))
      return reason;
  }
  const std::vector<NodeId>* claimed = context_.ClaimOf(unit.lead.id());
  if (claimed == nullptr) return std::nullopt;
  v1::Reason reason = ReasonOnNodes(v1::REASON_AWAITING_PREEMPTION, state, *claimed);
  reason.set_members(unit.shape.members);
  return reason;
}

bool Explainer::HasAnyReservation(JobId id) {
  if (!quota_holders_) {
    quota_holders_.emplace();
    context_.view().scheduler.shares.ForEach([&](const auto& share) {
      for (const Quota& quota : share->quotas) quota_holders_->insert(quota.reserved_for);
    });
  }
  return quota_holders_->contains(id) || context_.ReservationOf(id) != nullptr;
}

// Whether nothing that is particular to the job's queue or owner can be in its way.
bool Explainer::OnlyNodesMatter(const SchedulingUnit& unit) {
  const View& view = context_.view();
  bool is_limited = false;
  view.scheduler.pools.ForEach([&](const auto& pool) {
    for (const auto* share = context_.AccountOf(unit.lead, pool->name); share != nullptr;
         share = share->parent)
      is_limited = is_limited || !share->quotas.empty() || share->rate_limited;
  });
  const std::string& queue = unit.lead.shared().queue;
  return !is_limited && view.state.CordonOnQueue(queue) == nullptr &&
         !Admission(view.state, *view.scheduler.policy).Check(queue, unit.shape);
}

const Explainer::Cached& Explainer::DiagnosisOf(const SchedulingUnit& unit) {
  const auto diagnose = [&] {
    auto cached = std::make_shared<Cached>(Cached{Diagnose(context_, unit, executor_)});
    std::vector<v1::Reason>& reasons = cached->diagnosis.reasons;
    if (const auto* reservation = context_.ReservationOf(unit.lead.id())) {
      reasons.push_back(
          ReasonOnNodes(v1::REASON_HAS_RESERVATION, context_.state(), reservation->nodes));
      if (reservation->start != Time::max()) reasons.back().set_time_us(Micros(reservation->start));
    }
    cached->summary = SummaryOf(reasons);
    return cached;
  };

  // What is reserved for a job is no obstacle to that job, so it cannot share a diagnosis.
  const bool is_special = HasAnyReservation(unit.lead.id());
  const Template& shared = unit.lead.shared();
  const std::string shape = unit.shape.Key();
  std::shared_ptr<const Cached>& own =
      diagnoses_[is_special ? ShortId(unit.lead.id(), /*is_array=*/true)
                            : fmt::format("{} {} {} {}", shared.queue, shared.user().size(),
                                          shared.user(), shape)];
  if (own != nullptr) return *own;
  if (is_special || !OnlyNodesMatter(unit)) return *(own = diagnose());
  // The accounts for which only nodes matter share one diagnosis, under a key without a queue.
  std::shared_ptr<const Cached>& common = diagnoses_[" " + shape];
  if (common == nullptr) common = diagnose();
  return *(own = common);
}

std::vector<v1::Reason> Explainer::ReasonsOf(const SchedulingUnit& unit) {
  if (auto reason = WhyNotScheduled(unit)) return {*std::move(reason)};
  return DiagnosisOf(unit).diagnosis.reasons;
}

std::vector<v1::Reason> Explainer::Reasons(const Job& job) {
  if (job.IsHeld()) return {WhyHeld(context_.view(), job)};
  return ReasonsOf(SchedulingUnit::Of(context_.state(), job));
}

Explainer::Summary Explainer::Summarize(const Job& job) {
  if (job.IsHeld() || (job.shared().gang == nullptr && context_.ClaimOf(job.id()) != nullptr))
    return SummaryOf(Reasons(job));
  if (job.shared().gang == nullptr)
    return DiagnosisOf(SchedulingUnit::Of(context_.state(), job)).summary;
  const auto [entry, is_new] = gang_summaries_.try_emplace(job.GangKey());
  if (is_new) entry->second = SummaryOf(Reasons(job));
  return entry->second;
}

const std::vector<v1::Reason>& Explainer::Exclusions(const Job& job) {
  return DiagnosisOf(SchedulingUnit::Of(context_.state(), job)).diagnosis.exclusions;
}

void Explainer::AddShares(const Job& job, const Diagnosis& diagnosis, v1::Explanation& out) {
  const Template& shared = job.shared();
  const bool by_user = context_.state().queues.Find(shared.queue)->settings->fair_users();
  for (const std::string& pool : diagnosis.pools) {
    *out.add_shares() = context_.shares().Of(pool, shared.queue);
    if (by_user) *out.add_shares() = context_.shares().Of(pool, shared.queue, shared.user());
  }
}

v1::Explanation Explainer::Explain(const Job& job, Time now, const MayDo& may) {
  const State& state = context_.state();
  if (job.IsHeld()) return ExplainHeld(context_.view(), job, may);
  const SchedulingUnit unit = SchedulingUnit::Of(state, job);
  const Diagnosis& diagnosis = DiagnosisOf(unit).diagnosis;
  const Competition competition(context_, unit);

  v1::Explanation out;
  out.set_known_nodes(static_cast<int64_t>(state.nodes.size()));
  for (const v1::Reason& reason : diagnosis.exclusions) {
    v1::Explanation::Exclusion& exclusion = *out.add_excluded();
    exclusion.set_code(reason.code());
    exclusion.set_cause(DescribeExclusion(reason));
    exclusion.set_nodes(reason.nodes());
  }
  out.set_place(competition.ahead + 1);
  out.set_queued(competition.in_account);
  AddShares(job, diagnosis, out);

  if (const auto reason = WhyNotScheduled(unit)) {
    SetReasons({&*reason, 1}, out);
    SetAdvice(AdviseOnHold(job, *reason, may), out);
    return out;
  }
  SetReasons(diagnosis.reasons, out);
  SetAdvice(Advise(context_, unit, diagnosis, competition, may), out);
  if (const auto start = EstimateStart(context_, unit, diagnosis, competition, now)) {
    out.set_estimated_start_time_us(Micros(start->time));
    out.set_estimate_basis(start->basis);
  }
  return out;
}

}  // namespace berth
