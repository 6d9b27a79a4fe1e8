// The audit trail of the control plane: who changed which queue, cordon, retry policy or token, and
// who cancelled or preempted jobs in bulk.
#pragma once

#include "berth/v1/api.pb.h"
#include "views/ingest/ingest.h"

namespace berth {

// The event as the API shows it. The result's `kind` is empty for events that the audit trail
// leaves out, such as a node joining.
v1::ControlEvent DescribeControlEvent(const stored::ControlEvent& event);

// The sink that stores the audit trail. Events are kept for as long as jobs stay in history.
class ControlHistory final : public Sink<stored::ControlEvent> {
 public:
  explicit ControlHistory(const ReaderPool& readers) : readers_(readers) {}

  Status Write(const EventBatch<stored::ControlEvent>& batch, Database& database) override;
  // Deletes a bounded number of the events older than `before`. Returns true if more may be left.
  static Result<bool> Expire(Time before, Database& database);

  // Returns the latest matching events, oldest first. `stored_through` is this sink's cursor; later
  // log rows are read from `feed`, so the answer never lags behind. Thread-safe.
  Result<v1::ListControlEventsResponse> List(const v1::ListControlEventsRequest& request,
                                             uint64_t stored_through, const Feed& feed) const;

 private:
  const ReaderPool& readers_;
};

}  // namespace berth
