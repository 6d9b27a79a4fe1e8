#pragma once

#include "berth/v1/api.pb.h"
#include "views/ingest.h"

namespace berth {

// The kind is empty for what is of no interest to people, such as a node that joins.
v1::ControlEvent DescribeControlEvent(const stored::ControlEvent& event);

// Who did what on the control plane, for as long as history is kept.
class ControlHistory final : public Sink<stored::ControlEvent> {
 public:
  explicit ControlHistory(const Readers& readers) : readers_(readers) {}

  Status Write(const Batch<stored::ControlEvent>& batch, Database& database) override;
  // Deletes some of the events before then. True if there may be more.
  static Result<bool> Expire(Time before, Database& database);

  // The rows after `stored_through` are read from the feed. Thread-safe.
  Result<v1::ListControlEventsResponse> List(const v1::ListControlEventsRequest& request,
                                             uint64_t stored_through, const Feed& feed) const;

 private:
  const Readers& readers_;
};

}  // namespace berth
