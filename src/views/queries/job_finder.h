// Sorted pages of jobs, and counts of jobs by group. Each query makes one pass over the jobs in
// memory and the blocks of history, and reads whole records only for the rows that it returns.
#pragma once

#include "berth/v1/api.pb.h"
#include "views/queries/selector.h"

namespace berth {

Result<v1::FindJobsResponse> FindJobs(const v1::FindJobsRequest& request, const Viewer& viewer,
                                      const View& view, const History& history);

Result<v1::GroupJobsResponse> GroupJobs(const v1::GroupJobsRequest& request, const Viewer& viewer,
                                        const View& view, const History& history);

}  // namespace berth
