#include "scheduler/explain/competition.h"

namespace berth {
namespace {

auto OrderOf(const Job& job) {
  return std::tuple(-int64_t{job.needs().urgency}, -int64_t{job.priority()}, job.id());
}

// Whether a job with a live run may be queued again without being preempted anew.
bool MayBeRequeued(ExplainContext& context, const Job& job) {
  if (job.IsTerminating()) return !HasEnded(job.state);
  const Timeline& node = context.timelines().Of(job.progress().node_id());
  return !node.ready ||
         (node.cordoned && context.state().CordonOn(*node.description)->drain_time_us() != 0);
}

// One pass over the jobs, on behalf of a Competition.
class Tally {
 public:
  Tally(ExplainContext& context, const SchedulingUnit& unit, Competition& result)
      : context_(context),
        job_(unit.lead),
        gang_(job_.GangKey()),
        by_user_(context.state().queues.Find(job_.shared().queue)->settings->fair_users()),
        order_(OrderOf(job_)),
        size_(DominantShare(job_.needs().resources, context.state().known_capacity)),
        result_(result) {}

  void Add(const Job& other) {
    if (other.IsHeld()) {
      result_.others_will_wait = true;
    } else if (other.LiveRun() != nullptr) {
      AddRun(other);
    } else if (other.IsReleased()) {
      AddWaiting(other);
    }
  }

 private:
  bool IsInAccount(const Job& other) const {
    return other.shared().queue == job_.shared().queue &&
           (!by_user_ || other.shared().user() == job_.shared().user());
  }
  bool IsEqual(const Job& other) const {
    return gang_.empty() && other.shared().gang == nullptr &&
           (&other.needs() == &job_.needs() || other.needs().key == job_.needs().key);
  }

  void NoteIfOutranks(const Job& other, bool in_account) {
    const int32_t urgency = other.needs().urgency;
    if (urgency > job_.needs().urgency ||
        (in_account && urgency == job_.needs().urgency && other.priority() > job_.priority()))
      result_.is_outranked = true;
  }

  void AddRun(const Job& other) {
    if (MayBeRequeued(context_, other)) result_.others_will_wait = true;
    if (!other.needs().preemptible) return;
    const bool in_account = IsInAccount(other);
    if (!in_account || !IsEqual(other)) result_.has_preemptible_runs = true;
    NoteIfOutranks(other, in_account);
  }

  void AddWaiting(const Job& other) {
    const bool in_account = IsInAccount(other);
    if (in_account) result_.in_account += other.count;
    if (!gang_.empty() && other.shared().gang != nullptr && other.GangKey() == gang_) return;
    if (!in_account || !IsEqual(other)) result_.others_wait = true;
    NoteIfOutranks(other, in_account);
    if (in_account && OrderOf(other) < order_) AddAhead(other);
  }

  void AddAhead(const Job& other) {
    const Requirements& needs = other.needs();
    int64_t count =
        other.range().Contains(job_.id()) ? (job_.index - other.index) / other.step : other.count;
    result_.ahead += count;
    if (needs.urgency == job_.needs().urgency)
      result_.highest_priority_ahead = std::max(result_.highest_priority_ahead, other.priority());

    if (IsOnATimeline(other)) count = other.shared().gang != nullptr ? 0 : count - 1;
    if (count <= 0) return;
    result_.all_ahead_have_limits = result_.all_ahead_have_limits && needs.time_limit > Duration();
    if (size_ <= 0) return;
    const double size = static_cast<double>(count) *
                        (DominantShare(needs.resources, context_.state().known_capacity) / size_);
    result_.size_ahead += size;
    result_.work_ahead += size * static_cast<double>(needs.time_limit.count());
  }

  bool IsOnATimeline(const Job& other) {
    // A node with a reservation or a claim is always published, so most views need no lookup.
    return !context_.view().scheduler.withheld.empty() &&
           (context_.ReservationOf(other.id()) != nullptr ||
            context_.ClaimOf(other.id()) != nullptr);
  }

  ExplainContext& context_;
  const Job& job_;
  std::string gang_;
  bool by_user_;
  std::tuple<int64_t, int64_t, JobId> order_;
  double size_;
  Competition& result_;
};

}  // namespace

Competition::Competition(ExplainContext& context, const SchedulingUnit& unit) {
  Tally tally(context, unit, *this);
  context.state().jobs.ForEach([&](const Job& other) { tally.Add(other); });
}

}  // namespace berth
