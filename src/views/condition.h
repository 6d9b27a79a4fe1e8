// The life cycle: whether work can run, and if not, why.
#pragma once

#include "berth/v1/api.pb.h"
#include "model/scheduler_snapshot.h"

namespace berth {

v1::Condition MakeCondition(v1::Phase phase, std::string_view message);

// By the nodes alone, which it calls `noun`: all of them, or those of one front end.
v1::Condition JudgeNodes(const View& view, std::string_view noun,
                         std::optional<std::string_view> launched_by = std::nullopt);

}  // namespace berth
