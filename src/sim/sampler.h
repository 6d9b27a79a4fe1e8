#pragma once

#include "model/scheduler_snapshot.h"
#include "sim/simulator.h"

namespace berth::sim {

// Fills in an outcome's samples. It cannot know how long the simulation will last, so whenever it
// has too many it drops every other one, and goes on half as often.
class Sampler {
 public:
  // The outcome has its start, queues and capacity, and must outlive it.
  explicit Sampler(Outcome& outcome) : outcome_(outcome) {}

  bool IsDueBefore(Duration time) const { return Next() < time; }
  // `view` holds until `time`.
  void SampleUntil(Duration time, const View& view);

 private:
  Duration Next() const {
    return outcome_.start + interval_ * static_cast<int64_t>(outcome_.samples.size());
  }

  Outcome& outcome_;
  Duration interval_ = std::chrono::seconds(1);
};

}  // namespace berth::sim
