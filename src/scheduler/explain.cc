#include "scheduler/explain.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "scheduler/admission.h"
#include "scheduler/estimate.h"
#include "scheduler/hold_reasons.h"
#include "scheduler/standings.h"

namespace berth {
namespace {

// The queued jobs of one account, as seen from one of them.
struct Queueing {
  int64_t all = 0;
  int64_t ahead = 0;
  int32_t highest_priority = INT32_MIN;  // Among those ahead that are as urgent.
  bool all_ahead_timed = true;
  double size_ahead = 0;  // In members like this one.
  double work_ahead = 0;  // The same, times their limits in microseconds.
};

Queueing CountQueueing(const State& state, const Job& job, const Resources& capacity) {
  const bool own_only = state.queues.Find(job.shared().queue)->settings->fair_users();
  const auto turn = [](const Job& one) {
    return std::tuple(-int64_t{one.needs().urgency}, -int64_t{one.priority()}, one.id());
  };
  const auto own_turn = turn(job);
  const double own_size = DominantShare(job.needs().resources, capacity);
  Queueing queueing;
  state.jobs.ForEach([&](const Job& other) {
    if (!other.IsReleased() || other.shared().queue != job.shared().queue ||
        (own_only && other.shared().owner != job.shared().owner)) {
      return;
    }
    queueing.all += other.count;
    if (!(turn(other) < own_turn)) return;
    const bool has_it = other.range().Contains(job.id());
    const int64_t ahead = has_it ? (job.index - other.index) / other.step : other.count;
    const Requirements& needs = other.needs();
    const double size = own_size > 0 ? static_cast<double>(ahead) *
                                           DominantShare(needs.resources, capacity) / own_size
                                     : 0;
    queueing.ahead += ahead;
    queueing.size_ahead += size;
    queueing.work_ahead += size * static_cast<double>(needs.time_limit.count());
    queueing.all_ahead_timed = queueing.all_ahead_timed && needs.time_limit > Duration();
    if (needs.urgency == job.needs().urgency) {
      queueing.highest_priority = std::max(queueing.highest_priority, other.priority());
    }
  });
  return queueing;
}

// How much of what is freed in its pools goes to the job's account, while others wait too.
double PartOfTheRoom(const View& view, const Standings& standings, const Job& job,
                     const std::vector<std::string>& pools) {
  double part = 0;
  for (const std::string& pool : pools) {
    const Standing::Key account = AccountOf(view.state, job, pool);
    const auto* own = view.outlook.standings.Find(account);
    const auto* all = view.outlook.standings.Find({pool});
    const bool alone = own == nullptr || (*own)->wanted.count() == (*all)->wanted.count();
    part = std::max(part, alone ? 1 : standings.SharesOf(account).fair);
  }
  return part;
}

// Whether nothing that is particular to the job's queue or owner can be in its way.
bool OnlyNodesMatter(const View& view, const Job& job, const Shape& shape) {
  const std::string& queue = job.shared().queue;
  bool is_limited = false;
  view.outlook.standings.ForEach([&](const auto& standing) {
    if (standing->quotas.empty() && !standing->rate_limited) return;
    Standing::Key key = AccountOf(view.state, job, standing->key.pool);
    while (key != standing->key && key.kind != ShareKind::kPool) key = key.Parent();
    is_limited = is_limited || key == standing->key;
  });
  return !is_limited && view.state.CordonOnQueue(queue) == nullptr &&
         !Admission(view.state, *view.outlook.policy).Refusal(queue, shape);
}

}  // namespace

Explainer::Work Explainer::WorkOf(const Job& job) const {
  if (job.shared().gang == nullptr) return {job, Shape::Of(job.shared().needs)};
  const Gang& gang = *view_.state.gangs.Find(job.GangKey());
  Work work{.shape = Shape::Of(view_.state, gang)};
  view_.state.ForEachMember(gang, [&](const Job& member) {
    if (work.lead.submission == nullptr) work.lead = member;
    if (member.IsHeld() && work.hold_up.empty()) {
      work.hold_up = fmt::format("its gang starts with job {}: {}",
                                 ShortId(member.id(), member.submission->is_array()),
                                 ExplainHold(view_.state, member));
    }
  });
  if (!gang.IsComplete()) {
    work.hold_up = fmt::format("its gang {} has {} of its {} members so far",
                               Quoted(job.shared().gang->id()), gang.arrived, gang.size());
  } else if (const int64_t stopping = gang.unsettled - gang.queued - gang.held; stopping > 0) {
    work.hold_up = fmt::format("its gang starts again as a whole, and waits for {} to stop",
                               Plural(stopping, "member"));
  }
  return work;
}

const Diagnosis& Explainer::DiagnosisOf(const Work& work) {
  const Template& shared = work.lead.shared();
  std::string key =
      fmt::format("{} {} {} {}", shared.queue, shared.owner.size(), shared.owner, work.shape.Key());
  // Room that is reserved for a job is no obstacle to that one.
  const bool is_reserved = ReservationOf(work.lead.id()) != nullptr;
  if (is_reserved) key = ShortId(work.lead.id(), /*is_array=*/true);
  const auto [entry, is_new] = diagnoses_.try_emplace(key);
  if (!is_new) return entry->second;

  const auto diagnose = [&] { return Diagnose(view_, work.lead, work.shape, executor_); };
  if (is_reserved || !OnlyNodesMatter(view_, work.lead, work.shape))
    return entry->second = diagnose();
  // Such accounts share one visit of the nodes, under a key without a queue.
  const auto [common, is_first] = diagnoses_.try_emplace(" " + work.shape.Key());
  if (is_first) common->second = diagnose();
  return entry->second = common->second;
}

const PoolOutlook::Reserved* Explainer::ReservationOf(JobId id) const {
  const PoolOutlook::Reserved* soonest = nullptr;
  view_.outlook.pools.ForEach([&](const auto& pool) {
    for (const PoolOutlook::Reserved& reserved : pool->reservations) {
      if (reserved.job == id && (soonest == nullptr || reserved.time < soonest->time))
        soonest = &reserved;
    }
  });
  return soonest;
}

const std::vector<NodeId>* Explainer::ClaimOf(JobId id) {
  if (!claims_) {
    claims_.emplace();
    view_.outlook.narrowings.ForEach([&](const auto& narrowing) {
      for (const JobId claimant : narrowing->claimants)
        (*claims_)[claimant].push_back(narrowing->node);
    });
  }
  const auto claim = claims_->find(id);
  return claim == claims_->end() ? nullptr : &claim->second;
}

std::string Explainer::Name(const std::vector<NodeId>& nodes) const {
  return nodes.size() == 1 ? view_.state.nodes.Find(nodes.front())->name()
                           : Plural(static_cast<int64_t>(nodes.size()), "node");
}

std::string Explainer::ReasonFor(const Work& work) {
  if (!work.hold_up.empty()) return work.hold_up;
  if (const auto* nodes = ClaimOf(work.lead.id())) {
    return work.shape.members > 1
               ? "room is being freed for its gang, which starts when the jobs there have stopped"
               : fmt::format(
                     "room is being freed for it on {}, and it starts when the jobs there have "
                     "stopped",
                     Name(*nodes));
  }
  std::string reason = fmt::format("{}", fmt::join(DiagnosisOf(work).causes, "; "));
  if (const auto* reserved = ReservationOf(work.lead.id())) {
    reason += "; room is reserved for it on " + Name(reserved->nodes);
  }
  return reason;
}

std::string Explainer::Reason(const Job& job) {
  if (job.IsHeld()) return ExplainHold(view_.state, job);
  if (job.shared().gang == nullptr) return ReasonFor(WorkOf(job));
  const auto [entry, is_new] = gang_reasons_.try_emplace(job.GangKey());
  if (is_new) entry->second = ReasonFor(WorkOf(job));
  return entry->second;
}

v1::Explanation Explainer::Explain(const Job& job, Time now, const MayDo& may) {
  if (job.IsHeld()) {
    v1::Explanation held = DetailHold(view_.state, job);
    if (!may(Deed::kChangeJob)) held.clear_advice();
    return held;
  }
  const Work work = WorkOf(job);
  const Diagnosis& diagnosis = DiagnosisOf(work);
  const Template& shared = job.shared();
  v1::Explanation out;
  out.set_reason(ReasonFor(work));
  out.set_known_nodes(static_cast<int64_t>(view_.state.nodes.size()));
  for (const auto& [cause, nodes] : diagnosis.excluded) {
    v1::Explanation::Exclusion& exclusion = *out.add_excluded();
    exclusion.set_cause(cause);
    exclusion.set_nodes(nodes);
  }
  const Queueing queueing = CountQueueing(view_.state, work.lead, view_.state.known_capacity);
  out.set_place(queueing.ahead + 1);
  out.set_queued(queueing.all);

  const Standings standings(view_);
  for (const std::string& pool : diagnosis.pools) {
    *out.add_shares() = standings.Of(pool, shared.queue);
    if (view_.state.queues.Find(shared.queue)->settings->fair_users()) {
      *out.add_shares() = standings.Of(pool, shared.queue, shared.user());
    }
  }
  if (ClaimOf(work.lead.id()) != nullptr) return out;
  if (!work.hold_up.empty()) {
    if (!view_.state.gangs.Find(job.GangKey())->IsComplete())
      out.add_advice("submit the rest of its gang");
    return out;
  }
  for (const Diagnosis::Advice& advice : diagnosis.advice)
    out.add_advice(std::ranges::all_of(advice.takes, may) ? advice.text : advice.otherwise);
  if (diagnosis.nodes.empty()) return out;
  if (queueing.ahead > 0 && queueing.highest_priority >= job.priority() &&
      queueing.highest_priority < INT32_MAX && may(Deed::kReprioritizeJob)) {
    out.add_advice(
        fmt::format("move it ahead in its queue: berth reprioritize {} --priority {}",
                    ShortId(job.id(), job.submission->is_array() && shared.gang == nullptr),
                    queueing.highest_priority + 1));
  }

  std::optional<Time> start;
  const double part = PartOfTheRoom(view_, standings, job, diagnosis.pools);
  if (const auto* reserved = ReservationOf(work.lead.id())) {
    if (reserved->time != Time::max()) start = std::max(reserved->time, now);
  } else if (queueing.all_ahead_timed && part > 0) {
    WorkAhead ahead{.members = queueing.size_ahead / part};
    if (queueing.size_ahead > 0) {
      ahead.mean_time_limit =
          Duration(static_cast<int64_t>(queueing.work_ahead / queueing.size_ahead));
    }
    start = EstimateStart(view_.state, work.shape, diagnosis.nodes, ahead, now);
  }
  if (start) out.set_estimated_start_time_us(Micros(*start));
  return out;
}

}  // namespace berth
