// Ids of jobs and runs, and their text forms.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// A submission's number, and the index of one of its members (0 unless it is an array).
struct JobId {
  uint64_t number = 0;
  uint32_t index = 0;

  auto operator<=>(const JobId&) const = default;
  template <class H>
  friend H AbslHashValue(H hash, const JobId& id) {
    return H::combine(std::move(hash), id.number, id.index);
  }
};

// One attempt to run a job.
struct RunId {
  JobId job;
  uint32_t run = 0;

  auto operator<=>(const RunId&) const = default;
  template <class H>
  friend H AbslHashValue(H hash, const RunId& id) {
    return H::combine(std::move(hash), id.job, id.run);
  }
};

// `count` members of one submission, `step` indexes apart. Never empty.
struct JobRange {
  uint64_t number = 0;
  uint32_t index = 0;
  uint32_t count = 1;
  uint32_t step = 1;

  static JobRange Of(JobId id) { return {id.number, id.index}; }

  JobId first() const { return {number, index}; }
  JobId At(uint32_t position) const { return {number, index + position * step}; }
  JobId last() const { return At(count - 1); }
  bool Contains(JobId id) const {
    return first() <= id && id <= last() && (id.index - index) % step == 0;
  }
  // The members whose indexes lie from `low` to `high`, both included.
  std::optional<JobRange> Between(uint32_t low, uint32_t high) const;

  bool operator==(const JobRange&) const = default;
};

// The job's id as a ULID in lower case. Its 128 bits are the submit time in milliseconds (48), the
// submission's number (48) and the index (32).
std::string Ulid(JobId id, Time submitted);

// "4812", or "4812_17" for a member of an array.
std::string ShortId(JobId id, bool is_array);

// A job id as a user gave it: "4812", "4812_17" or a ULID.
struct ParsedJobId {
  uint64_t number = 0;
  std::optional<uint32_t> index;          // Absent from "4812", which means every member.
  std::optional<int64_t> submit_time_ms;  // Set only for a ULID.
};

Result<ParsedJobId> ParseJobId(std::string_view text);

}  // namespace berth
