#include "views/queries/describe_reservations.h"

#include <algorithm>

#include "model/window_rules.h"

namespace berth {
namespace {

constexpr int kMaxHitJobsListed = 1000;

bool IsQueuedAgainAfterStop(const State& state, const Policy& policy, const Job& job) {
  return job.state == v1::JOB_STATE_ACTIVE && job.needs().survives_preemption &&
         state.CanStartAgain(job) && job.runs().counts().preemptions < policy.max_preemptions;
}

// Whether the run has been told to stop, but may still be there at the window's start.
bool IsStillStopping(const Window& window, const Job& job, Time now) {
  return job.IsTerminating() && job.needs().constraints().reservation_id() != window.id() &&
         now + job.needs().time_to_stop >= window.start;
}

// When the run's signal and grace period end, if that is after the window's start. Zero if it is
// not, or is not known.
Time EndOfOverrun(const Window& window, const Job& job, Time now) {
  const bool is_stopping = job.IsTerminating();
  if (is_stopping && !job.progress().reason().starts_with(PreemptionFor(window.record).reason()))
    return {};
  const Duration time_to_stop = job.needs().time_to_stop;
  const Time not_before = is_stopping ? FromMicros(window.record.create_time_us()) : now;
  const Time end = std::max(window.StopTime(time_to_stop), not_before) + time_to_stop;
  return end > std::max(window.start, now) ? end : Time();
}

v1::ReservationOutlook::HitJob DescribeHitJob(const State& state, const Policy& policy,
                                              const Window& window, const Job& job, Time now) {
  v1::ReservationOutlook::HitJob out;
  out.set_short_id(ShortId(job.id(), job.submission->is_array()));
  out.set_owner(job.shared().owner);
  out.set_queue(job.shared().queue);
  out.set_name(job.submission->name);
  out.set_node(job.LiveRun()->node());
  const Time stop = job.IsTerminating() ? Time() : std::max(StopTimeFor(window, job), now);
  const Time end = PredictedEndOfRun(job, now);
  out.set_stop_time_us(Micros(stop));
  out.set_predicted_end_time_us(Micros(end));
  out.set_ends_in_time(end != Time() && end <= stop);
  out.set_is_queued_again(IsQueuedAgainAfterStop(state, policy, job));
  out.set_in_gang(job.shared().gang != nullptr);
  out.set_overrun_end_time_us(Micros(EndOfOverrun(window, job, now)));
  out.set_is_stopping(job.IsTerminating());
  return out;
}

// The first stop that any window will give to one of the jobs that have been added.
struct FirstPlannedStop {
  void Add(const State& state, const Job& one) {
    if (one.LiveRun() == nullptr) return;
    state.windows.ForEach([&](const auto& other) {
      if (!IsHitBy(*other, one) || !WindowHasNode(*other, one.LiveRun()->node())) return;
      if (const Time stop = StopTimeFor(*other, one); stop < time) *this = {other.get(), one, stop};
    });
  }

  const Window* window = nullptr;
  Job job;
  Time time = Time::max();
};

}  // namespace

v1::ListReservationsResponse DescribeReservations(const State& state, const Policy& policy,
                                                  std::span<const Window* const> windows,
                                                  const Viewer& viewer, Time now) {
  v1::ListReservationsResponse list;
  if (windows.empty()) return list;
  for (const Window* window : windows)
    *list.add_reservations()->mutable_reservation() = window->record;
  state.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() == nullptr) return;
    for (int at = 0; at < list.reservations_size(); ++at) {
      const Window& window = *windows[at];
      const bool is_stopping = IsStillStopping(window, job, now);
      if ((!is_stopping && !IsHitBy(window, job)) || !WindowHasNode(window, job.LiveRun()->node()))
        continue;
      v1::ReservationOutlook& out = *list.mutable_reservations(at);
      if (is_stopping) out.set_stopping_jobs(out.stopping_jobs() + 1);
      out.set_overrun_end_time_us(
          std::max(out.overrun_end_time_us(), Micros(EndOfOverrun(window, job, now))));
      if (out.jobs_size() < kMaxHitJobsListed &&
          viewer.Sees(job.shared().owner, job.shared().queue)) {
        *out.add_jobs() = DescribeHitJob(state, policy, window, job, now);
      } else {
        out.set_unlisted_jobs(out.unlisted_jobs() + 1);
      }
    }
  });
  return list;
}

std::string DescribePlannedStop(const State& state, const Policy& policy, const Job& job,
                                bool whole_array) {
  if (state.windows.empty()) return "";
  FirstPlannedStop first;
  const auto add = [&](const Job& one) {
    first.Add(state, one);
    return true;
  };
  const bool in_gang = job.shared().gang != nullptr;
  if (const Gang* gang = in_gang ? state.gangs.Find(job.GangKey()) : nullptr) {
    if (whole_array || job.state == v1::JOB_STATE_ACTIVE) state.ForEachMember(*gang, add);
  } else {
    state.ScanMembers(job.id().number, whole_array ? 0 : job.index,
                      whole_array ? UINT32_MAX : job.index, add);
  }
  if (first.window == nullptr) return "";
  std::string whom = in_gang ? "its gang" : "it";
  if (whole_array && !in_gang) whom = "member " + ShortId(first.job.id(), /*is_array=*/true);
  return fmt::format(
      "the {} will stop {} at {} if it still runs; it is then {}", TitleOf(first.window->record),
      whom, FormatTime(first.time),
      IsQueuedAgainAfterStop(state, policy, first.job) ? "queued again" : "lost for good");
}

}  // namespace berth
