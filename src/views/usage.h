// What runs have held and used, summed by the quarter of an hour, and kept for ever.

#pragma once

#include "berth/v1/usage.pb.h"
#include "store/database.h"
#include "views/feed.h"
#include "views/ingest.h"
#include "views/viewer.h"

namespace berth {

// Adds the runs that the batch ends. It is part of history's transaction, so each counts once.
Status WriteUsage(const Batch<stored::JobEvent>& batch, Database& database);

// Adds to what is stored the rows that history does not have yet, and the runs that go on at `now`.
// Their jobs must stay in memory meanwhile.
Result<v1::Usage> ReadUsage(const v1::GetUsageRequest& request, const Viewer& viewer,
                            const Readers& readers, const Feed& feed, Time now);

}  // namespace berth
