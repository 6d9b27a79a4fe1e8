// Stored job events, taken apart into changes to single jobs or ranges of array members.
#pragma once

#include <functional>

#include "berth/stored/events.pb.h"
#include "berth/v1/api.pb.h"
#include "views/feed.h"
#include "views/selector.h"

namespace berth {

struct JobChange {
  const stored::JobEvent& event;
  // Made up for a submission, whose jobs come from no state (`before` is unspecified).
  const stored::Subject& subject;
  JobRange members;  // Those of the subject that are selected; number 0 if it has none.
  int position;      // Of the event in its row.
  // 1 if they enter the selection, as new jobs or from another queue, and -1 if they leave it.
  int joins = 0;
};

// A place in a row: an event, and within a submission event, a submission.
struct RowPlace {
  int position = 0;
  uint64_t number = 0;
};

// Visits the changes of a row that the selector matches, in order of position and then of id, from
// `from` on. Stops, and returns false, as soon as `visit` does.
bool ForEachChange(const Row& row, const Selector& selector, RowPlace from,
                   const std::function<bool(const JobChange&)>& visit);

// All but the cursor.
void DescribeChange(const JobChange& change, v1::JobEvent& out);

// A place between two changes, whatever the selection: "ROW" after a whole row, and otherwise
// "ROW.EVENT.NUMBER.INDEX".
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
