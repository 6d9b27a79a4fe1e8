// What makes the specs of jobs and nodes valid. Errors start with the field.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

Status ValidateSpec(const v1::JobSpec& spec);
Status ValidateNode(const v1::NodeSpec& node);
Status ValidateTaintEffect(std::string_view effect);

// Says which of a request's jobs an error is about, in a form that FindJobAtFault reads.
Status AboutJob(size_t index, const Status& status);
struct JobAtFault {
  size_t index = 0;
  std::string_view problem;
};
std::optional<JobAtFault> FindJobAtFault(const Status& error);

// Equal messages give equal bytes, even with maps.
std::string SerializeStably(const google::protobuf::MessageLite& message);

}  // namespace berth
