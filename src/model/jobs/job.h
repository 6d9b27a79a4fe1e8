// Jobs as memory holds them. Everything behind a pointer is immutable, so a copy is cheap and can
// go to another thread.
#pragma once

#include <memory>
#include <string>

#include "base/ids.h"
#include "base/time.h"
#include "berth/stored/records.pb.h"
#include "berth/v1/types.pb.h"
#include "model/jobs/arrays.h"
#include "model/jobs/rows.h"
#include "model/jobs/templates.h"

namespace berth {

// One job or one array, as it was submitted.
struct Submission {
  using SharedArray = std::shared_ptr<const IndexRanges>;

  struct Rare {
    SharedArray array;
    std::string key;
    std::shared_ptr<const MemberRows> rows;
  };

  // `array`, unless it is null, stands for that of `particulars`.
  Submission(uint64_t number, Time time, uint64_t sequence, std::shared_ptr<const Template> shared,
             const stored::Particulars& particulars, SharedArray array = nullptr);
  Submission(const Submission& other, std::shared_ptr<const Template> amended);

  bool is_array() const { return rare != nullptr && rare->array != nullptr; }
  // Empty unless it is one.
  const IndexRanges& array() const {
    return is_array() ? *rare->array : stored::Particulars::default_instance().array();
  }
  // Null if it has no table. It may have the rows of only some members, but of all that point here.
  const MemberRows* rows() const { return rare != nullptr ? rare->rows.get() : nullptr; }
  // The whole spec again, without the values of its table.
  v1::JobSpec Spec() const;

  uint64_t number;
  Time time;
  uint64_t sequence;  // Its row in the log.
  std::shared_ptr<const Template> shared;
  std::string name;
  std::string command;               // Each word followed by a NUL.
  std::unique_ptr<const Rare> rare;  // Null unless it has an array or a key.
};

// One job or, to keep arrays small, several members that have never run and share their state.
struct Job {
  JobId id() const { return {submission->number, index}; }
  JobRange range() const { return {submission->number, index, count, step}; }
  const Template& shared() const { return *submission->shared; }
  const stored::Progress& progress() const {
    return past != nullptr ? *past : stored::Progress::default_instance();
  }

  const Requirements& needs() const { return *shared().needs; }
  int32_t priority() const {
    return past != nullptr && past->has_priority() ? past->priority() : shared().priority;
  }
  // Empty if it is in no gang.
  std::string GangKey() const;

  // Null if it has never run.
  const v1::Run* LastRun() const;
  // The run that holds resources, or null. A cancelled job has one until its exit is confirmed.
  const v1::Run* LiveRun() const;
  // What the last run holds or held of its node.
  Resources Allocation() const;
  Devices Gpus() const;
  // See stored::Progress.held.
  bool IsHeld() const { return progress().held(); }
  // It is the scheduler's to place.
  bool IsReleased() const { return state == v1::JOB_STATE_QUEUED && !IsHeld(); }
  // Its live run has been told to stop.
  bool IsTerminating() const;
  // It has ended and holds nothing, so it never changes again and belongs in history.
  bool IsSettled() const { return progress().settled_sequence() != 0; }
  // It was cancelled because the failure that it, or a job before it, waited for never came.
  bool IsUnneeded() const { return progress().unneeded(); }
  // It was needed, and has settled without success.
  bool IsUnsuccessful() const {
    return IsSettled() && state != v1::JOB_STATE_SUCCEEDED && !IsUnneeded();
  }

  // The same record for only `members`, which must be some of its own.
  Job Narrowed(JobRange members) const;

  std::shared_ptr<const Submission> submission;
  std::shared_ptr<const stored::Progress> past;  // Null until something happens to it.
  uint32_t index = 0;
  uint32_t count = 1;
  uint32_t step = 1;
  v1::JobState state = v1::JOB_STATE_QUEUED;
};

bool HasEnded(v1::JobState state);

// Of a gang with an id.
std::string GangKey(const std::string& queue, const std::string& owner, const std::string& id,
                    uint32_t generation);
inline std::string GangKey(const stored::Template& shared) {
  return GangKey(shared.spec().queue(), shared.owner(), shared.spec().gang().id(),
                 shared.gang_generation());
}

JobRange RangeOf(const stored::Subject& subject);

// `key` is a SetKey.
bool IsInSet(const Job& job, std::string_view key);

// Among its runs that have ended.
int64_t CountLosses(const Job& job, v1::Loss loss);

// Changes a template as the event says.
void ApplyUpdate(const stored::Updated& updated, stored::Template& shared);
// Why the job ended, or is queued again; empty if the event does not say.
const std::string& ReasonOf(const stored::JobEvent& event);

// Jobs in snapshots and history. The template is stored apart from the record, and so may the array
// be, because it can have thousands of ranges.
enum class RecordDetail : uint8_t { kWithoutSubmission, kWithoutArray, kWhole };
void WriteRecord(const Job& job, RecordDetail detail, stored::JobRecord& record);
std::shared_ptr<const Submission> ReadSubmission(const stored::JobRecord& record,
                                                 std::shared_ptr<const Template> shared,
                                                 Submission::SharedArray array);
Job ReadJob(const stored::JobRecord& record, std::shared_ptr<const Submission> submission);

}  // namespace berth
