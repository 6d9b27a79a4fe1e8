// A target that has been retried stands for its latest retries, for a new job as for `wait`.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "views/selector.h"

namespace berth {

// The dependencies that mean that, in place of one on a short id or on a job set of `owner`. Empty
// if it is right as it is. They ignore failures up to the view's row, and no later one.
Result<std::vector<v1::Dependency>> FollowRetries(const v1::Dependency& dependency,
                                                  const std::string& owner,
                                                  const std::shared_ptr<const View>& view,
                                                  const History& history);

}  // namespace berth
