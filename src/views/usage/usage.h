// Usage accounting: the resources that runs have held and used, summed by the quarter of an hour.
// These sums never expire.

#pragma once

#include "berth/v1/usage.pb.h"
#include "store/database.h"
#include "views/ingest/feed.h"
#include "views/ingest/ingest.h"
#include "views/viewer.h"

namespace berth {

// Adds the runs that end in the batch to `pool_usage`. Call it within history's transaction,
// so that each run counts exactly once.
Status WriteUsage(const EventBatch<stored::JobEvent>& batch, Database& database);

// Answers a usage query from three sources: the stored sums, the log rows that history has not
// ingested yet, and the runs that are live at `now`. The caller must hold a Views::Pin, so that the
// jobs of those rows stay in memory.
Result<v1::Usage> ReadUsage(const v1::GetUsageRequest& request, const Viewer& viewer,
                            const ReaderPool& readers, const Feed& feed, Time now);

}  // namespace berth
