// When a waiting job will start.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "berth/v1/scheduling.pb.h"
#include "scheduler/explain/competition.h"
#include "scheduler/explain/openings.h"

namespace berth {

// See v1::Explanation for the fields.
struct StartEstimate {
  // `Message` is v1::Explanation or v1::Job.
  template <class Message>
  void WriteTo(Message& out) const {
    out.set_estimated_start_time_us(Micros(time));
    out.set_estimate_basis(basis);
    out.set_earliest_start_time_us(Micros(earliest));
    out.set_latest_start_time_us(Micros(latest));
  }

  Time time;
  v1::EstimateBasis basis = v1::ESTIMATE_BASIS_APPROXIMATION;
  Time earliest;
  Time latest;
  bool is_guess = false;  // It rests on the age of a run. See Basis::kAge.
};

// Estimates the starts of the queued jobs of one view. The first estimate visits every live job.
// The first few shapes visit thousands of nodes, and later ones a small sample, so that a long list
// stays quick.
class StartEstimator {
 public:
  // The diagnosis of a unit that is ready to be scheduled. It must stay valid.
  using Diagnoser = std::function<const Diagnosis&(const SchedulingUnit&)>;

  // The context must outlive it.
  StartEstimator(ExplainContext& context, Diagnoser diagnose, Time now)
      : context_(context), diagnose_(std::move(diagnose)), now_(now) {}

  // Nothing if the job waits for someone to act, as on a cordon or on the rest of its gang.
  std::optional<StartEstimate> Estimate(const SchedulingUnit& unit);
  // The time by which the unit is sure to start if no further job is submitted, if there is one.
  std::optional<Time> Promise(const SchedulingUnit& unit, const Competition& competition);
  // The run that the unit has to wait for, if only its age tells when it might end.
  std::optional<JobId> UnforeseeableRun(const SchedulingUnit& unit);

 private:
  using Start = Openings::Start;

  // In estimate.cc, for jobs that the scheduler sees.
  std::optional<Start> StartOf(const SchedulingUnit& unit);
  std::optional<Start> StartOfReady(const SchedulingUnit& unit);
  // The start of a held unit: its release, or when it first has room if that is later.
  std::optional<Start> WithRoom(const SchedulingUnit& unit, std::optional<Start> release);
  const Openings* OpeningsFor(const SchedulingUnit& unit, const Diagnosis& diagnosis);
  std::optional<Start> AfterJobsAhead(const SchedulingUnit& unit, const Diagnosis& diagnosis,
                                      const Openings& openings);

  // When the run that the unit has to wait for reaches its time limit. Zero if there is none.
  Time LimitOfRunInTheWay(const SchedulingUnit& unit);

  // In estimate_held.cc.
  std::optional<Start> StartOfHeld(const Job& job);
  std::optional<Start> EndOf(const Dependency& dependency, const Job& dependent);
  std::optional<Start> EndOfSubmission(uint64_t number);
  std::optional<Start> EndOf(const Job& job);

  ExplainContext& context_;
  Diagnoser diagnose_;
  Time now_;
  int64_t nodes_left_ = 4096;
  std::map<const Diagnosis*, Openings> openings_;
  std::map<std::tuple<const Openings*, double, Duration>, std::optional<Start>> starts_;
  std::map<uint64_t, std::optional<Start>> ends_;  // By submission.
  int depth_ = 0;                                  // Of the dependencies that are being followed.
};

}  // namespace berth
