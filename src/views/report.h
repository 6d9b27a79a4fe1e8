// What the scheduler has done and why jobs wait, as the native API shows it.
#pragma once

#include "berth/v1/api.pb.h"
#include "scheduler/diagnosis.h"
#include "views/selector.h"

namespace berth {

// Its `active` round is the latest that looked at one of these pools, even if that did nothing.
Activity ActivityOf(const Outlook& outlook, Scope scope, const std::string& name,
                    const std::vector<std::string>& pools);

// For a whole array, the reason covers all members that wait, and the rest is about the next of
// them.
Result<v1::Explanation> ExplainJob(const std::string& id, const std::shared_ptr<const View>& view,
                                   const History& history, Time now, const MayDo& may);
Result<v1::Report> MakeReport(const v1::GetReportRequest& request, const View& view);

}  // namespace berth
