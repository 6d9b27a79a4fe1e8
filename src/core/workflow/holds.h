#pragma once

#include <absl/container/btree_set.h>

#include <optional>
#include <tuple>

#include "core/recorder.h"
#include "core/workflow/dependencies.h"

namespace berth {

// Releases held jobs once their dependencies, their array's cap and the delay of their retry allow,
// and cancels those that wait in vain. A dependent is cancelled in the row in which its target
// fails, so one that is still held only has to wait until its targets have settled.
//
// All that it keeps follows from the state.
class Holds {
 public:
  explicit Holds(Recorder& recorder);

  // In order, and some time after it was applied.
  void Hear(const stored::JobEvent& event);
  // Once it has heard all events. It records more, and must be called again after those.
  void Act();
  std::optional<Time> NextDeadline() const;

 private:
  // A dependency of a held submission. They sort by target.
  struct Wait {
    static constexpr int64_t kWhole = -1;

    Dependency AsDependency() const;
    auto operator<=>(const Wait&) const = default;

    std::string set_key;
    uint64_t number = 0;
    int64_t index = kWhole;
    v1::After when = v1::AFTER_UNSPECIFIED;
    uint64_t waiter = 0;
  };

  // Members of one submission that are worth a look.
  struct Stretch {
    auto operator<=>(const Stretch&) const = default;

    uint64_t number = 0;
    uint32_t low = 0;
    uint32_t high = UINT32_MAX;
  };

  void Register(uint64_t number, const Template& shared);
  void HearEnd(const stored::Subject& subject, bool unneeded);
  // Removes the waits from `first` on, for as long as `goes_on(const Wait&)`.
  template <class GoesOn>
  std::vector<Wait> Take(const Wait& first, GoesOn goes_on);
  void FailWaits(const std::vector<Wait>& waits, const UnmetTarget& failure, bool is_array);
  void Conclude(const Wait& wait, bool has_failure, bool was_needed);
  void ConcludeJob(uint64_t number);
  void ConcludeMember(JobId id);
  void ConcludeSet(const std::string& key);
  void StopSweep(uint64_t number);
  void Release(const Stretch& stretch);
  // Adds the parts of a held record that may start, and takes them out of `room`.
  void FindReady(const Job& job, int64_t& room, std::vector<Job>& ready) const;

  Recorder& recorder_;
  const State& state_;
  absl::btree_set<Wait> waits_;
  absl::btree_set<std::pair<Time, JobId>> pauses_;
  absl::btree_set<JobId> rested_;  // Members whose delay is over, and that may still be held.
  // For Act: targets that may have settled, arrays with a new failure, and what may be released.
  absl::btree_set<uint64_t> touched_jobs_;
  absl::btree_set<JobId> touched_members_;
  absl::btree_set<std::string> touched_sets_;
  absl::btree_set<uint64_t> failing_;
  absl::btree_set<Stretch> due_;
};

}  // namespace berth
