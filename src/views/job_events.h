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
  JobRange members;  // Those of the subject that are selected.
  int position;      // Of the event in its row.
};

// Visits the changes of a row that the selector matches, in order of position and then of id.
void ForEachChange(const Row& row, const Selector& selector,
                   const std::function<void(const JobChange&)>& visit);

// All but the cursor.
void DescribeChange(const JobChange& change, v1::JobEvent& out);

}  // namespace berth
