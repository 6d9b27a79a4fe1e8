// What the scheduler has done and why jobs wait, as the native API shows it.
#pragma once

#include "berth/v1/api.pb.h"
#include "views/selector.h"

namespace berth {

Result<v1::Explanation> ExplainJob(const std::string& id, const View& view, const History& history,
                                   Time now);
Result<v1::Report> MakeReport(const v1::GetReportRequest& request, const View& view);

}  // namespace berth
