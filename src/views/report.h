// What the scheduler has done and why jobs wait, as the native API shows it.
#pragma once

#include "berth/v1/api.pb.h"
#include "views/selector.h"

namespace berth {

// Its `active` round is the latest that looked at one of these pools, even if that did nothing.
Activity ActivityOf(const Outlook& outlook, Scope scope, const std::string& name,
                    const std::vector<std::string>& pools);

Result<v1::Explanation> ExplainJob(const std::string& id, const View& view, const History& history,
                                   Time now);
Result<v1::Report> MakeReport(const v1::GetReportRequest& request, const View& view);

}  // namespace berth
