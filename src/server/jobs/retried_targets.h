// Dependencies on jobs that have been retried. Such a dependency means the latest retries of its
// target, as in `berth wait`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "views/queries/selector.h"

namespace berth {

// Returns the dependencies to store in place of `dependency`, whose target is a short id or a job
// set of `owner`. An empty result means that it needs no change.
//
// For example, job 7 failed and its retry, job 9, is running. "After the success of 7" becomes
// "after 7, ignoring past failures" and "after the success of 9". Only failures up to the view's
// row are ignored.
Result<std::vector<v1::Dependency>> FollowRetries(const v1::Dependency& dependency,
                                                  const std::string& owner,
                                                  const std::shared_ptr<const View>& view,
                                                  const History& history);

}  // namespace berth
