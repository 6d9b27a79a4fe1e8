#include "views/queries/describe_reservations.h"

#include <algorithm>

#include "model/window_rules.h"

namespace berth {
namespace {

constexpr int kMaxHitJobsListed = 1000;

v1::ReservationOutlook::HitJob DescribeHitJob(const State& state, const Policy& policy,
                                              const Window& window, const Job& job, Time now) {
  v1::ReservationOutlook::HitJob out;
  out.set_short_id(ShortId(job.id(), job.submission->is_array()));
  out.set_owner(job.shared().owner);
  out.set_queue(job.shared().queue);
  out.set_name(job.submission->name);
  out.set_node(job.LiveRun()->node());
  const Time stop = std::max(StopTimeFor(window, job), now);
  const Time end = PredictedEndOfRun(job, now);
  out.set_stop_time_us(Micros(stop));
  out.set_predicted_end_time_us(Micros(end));
  out.set_ends_in_time(end != Time() && end <= stop);
  out.set_is_queued_again(job.needs().survives_preemption && state.CanStartAgain(job) &&
                          job.runs().counts().preemptions < policy.max_preemptions);
  out.set_in_gang(job.shared().gang != nullptr);
  return out;
}

}  // namespace

v1::ListReservationsResponse DescribeReservations(const State& state, const Policy& policy,
                                                  std::span<const Window* const> windows,
                                                  const Viewer& viewer, Time now) {
  v1::ListReservationsResponse list;
  if (windows.empty()) return list;
  for (const Window* window : windows)
    *list.add_reservations()->mutable_reservation() = window->record;
  state.jobs.ForEach([&](const Job& job) {
    if (job.state != v1::JOB_STATE_ACTIVE) return;
    for (int at = 0; at < list.reservations_size(); ++at) {
      const Window& window = *windows[at];
      if (!IsHitBy(window, job) || !WindowHasNode(window, job.LiveRun()->node())) continue;
      v1::ReservationOutlook& out = *list.mutable_reservations(at);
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

}  // namespace berth
