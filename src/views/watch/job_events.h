// Splits stored job events into changes that each concern one job, or one range of array members.
// Watchers consume these.
#pragma once

#include <functional>

#include "berth/stored/events.pb.h"
#include "berth/v1/api.pb.h"
#include "views/ingest/feed.h"
#include "views/queries/selector.h"

namespace berth {

// The references are valid only during the visit.
struct JobChange {
  const stored::JobEvent& event;
  // A submission event has no subject of its own, so one is made for each of its entries. Its
  // `before` state is unspecified.
  const stored::Subject& subject;
  JobRange members;  // The selected members of the subject. `number` is 0 if it has no members.
  int position;      // The index of the event in its row.
  // 1 if the jobs enter the selection, by being submitted or moved from another queue; -1 if they
  // leave it; and otherwise 0.
  int joins = 0;
};

// A position within a log row: the index of an event and, within a submission event, the number of
// a submission.
struct RowPosition {
  int position = 0;
  uint64_t number = 0;
};

// Visits the changes in `row` that the selector matches, starting at `from`, in order of event and
// then of job id. Stops and returns false as soon as `visit` returns false.
bool ForEachChange(const Row& row, const Selector& selector, RowPosition from,
                   const std::function<bool(const JobChange&)>& visit);

// Fills in every field of `out` except the cursor.
void DescribeChange(const JobChange& change, v1::JobEvent& out);

// The point at which a watch resumes. It lies between two changes, and does not depend on the
// selection. Its text is "ROW" after a whole row, and otherwise "ROW.EVENT.NUMBER.INDEX".
struct WatchCursor {
  static constexpr uint32_t kWholeRow = UINT32_MAX;

  static Result<WatchCursor> Parse(std::string_view text);
  static WatchCursor After(const Row& row, const JobChange& change) {
    return {row.sequence, static_cast<uint32_t>(change.position), change.members.last()};
  }
  std::string ToString() const;

  uint64_t last_whole_row() const { return event == kWholeRow ? row : row - 1; }
  auto operator<=>(const WatchCursor&) const = default;

  uint64_t row = 0;
  uint32_t event = kWholeRow;
  JobId job;
};

}  // namespace berth
