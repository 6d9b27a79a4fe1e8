// The scheduler's report and the explanation of a job, as messages of the native API.
#pragma once

#include "berth/v1/api.pb.h"
#include "scheduler/explain/advice.h"
#include "views/queries/selector.h"

namespace berth {

// The scheduler's latest rounds for a pool, queue or executor. The result's `active` round is the
// latest that looked at any of `pools`, even if it changed nothing.
Activity ActivityOf(const SchedulerSnapshot& snapshot, Scope scope, const std::string& name,
                    const std::vector<std::string>& pools);

// Says why a job waits, or else what became of it. For a whole array, the reason sums up all the
// queued members, and the other fields describe the next member in line.
Result<v1::Explanation> ExplainJob(const std::string& id, const std::shared_ptr<const View>& view,
                                   const History& history, Time now, const MayDo& may);
Result<v1::Report> MakeReport(const v1::GetReportRequest& request, const View& view);

}  // namespace berth
