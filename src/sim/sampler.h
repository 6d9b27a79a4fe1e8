// Samples a running simulation at even intervals.
#pragma once

#include "model/view.h"
#include "sim/simulator.h"

namespace berth::sim {

// Fills in an outcome's samples. The simulation's length is not known in advance, so whenever there
// are 1,024 samples the sampler drops every other one, and doubles its interval.
class Sampler {
 public:
  // `outcome` must have its `start`, `queues` and `capacity` set, and must outlive the sampler.
  explicit Sampler(Outcome& outcome) : outcome_(outcome) {}

  bool IsDueBefore(Duration time) const { return Next() < time; }
  // Takes every sample that is due before `time`. `view` is the state throughout that period.
  void SampleUntil(Duration time, const View& view);

 private:
  Duration Next() const {
    return outcome_.start + interval_ * static_cast<int64_t>(outcome_.samples.size());
  }

  Outcome& outcome_;
  Duration interval_ = std::chrono::seconds(1);
};

}  // namespace berth::sim
