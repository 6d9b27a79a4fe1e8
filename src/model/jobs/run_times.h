// Predicts how long a job will run, from like jobs that have ended.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/cow_map.h"
#include "berth/stored/records.pb.h"
#include "model/jobs/job.h"

namespace berth {

struct Prediction {
  enum class Source : uint8_t {
    kNone,
    kOtherUsers,
    kSameUser,
    kSameJob,  // The same array, or the same command with the same requirements.
  };

  bool operator==(const Prediction&) const = default;

  Duration run_time{};  // In whole seconds, and zero for kNone. It can exceed the job's time limit.
  Source source = Source::kNone;
};

// A prediction is the mean of the last two run times of the closest kind of job that has any (after
// Tsafrir et al., "Backfilling using system-generated predictions", 2007). From the closest on, the
// kinds are the user's jobs
//
//   1. of the same array,
//   2. with the same command and requirements,
//   3. with the same command and time limit,
//   4. with the same time limit, and a name that differs only in its digits,
//   5. of any sort,
//
// and then, for a job without a time limit, the jobs of all users.
//
// It is part of the state, and a copy takes constant time. Its size
// is bounded: it forgets the kinds and the users that have gone longest without an ending.
class RunTimes {
 public:
  Prediction Predict(const Submission& submission) const;
  // Learns from the job's last run, which has ended at `now`. A run that was preempted, or lost
  // with its node, says nothing about the job and is ignored.
  void Learn(const Job& job, Time now);

  // Calls `visit(const stored::UserRunTimes&)` with records from which Restore rebuilds all of it.
  template <class Visit>
  void ForEachRecord(Visit visit) const {
    if (anyone_.latest > 0) visit(RecordOf({.kinds = {anyone_}}));
    users_.ForEach([&](const auto& user) { visit(RecordOf(*user)); });
  }
  void Restore(const stored::UserRunTimes& record);

 private:
  struct Kind {
    void Add(uint32_t seconds);
    Duration Mean() const;

    uint32_t key = 0;
    uint32_t latest = 0;  // Both in seconds.
    uint32_t before = 0;
  };
  struct User {
    std::string name;
    Time updated;
    std::vector<Kind> kinds;  // The kind that ended last comes first.
  };

  static stored::UserRunTimes RecordOf(const User& user);
  void ForgetStalestUser();

  CowMap<std::string, std::shared_ptr<const User>> users_;
  Kind anyone_;
};

}  // namespace berth
