// Why one node does not take a job.
#pragma once

#include <string>
#include <string_view>
#include <tuple>

#include "berth/v1/types.pb.h"

namespace berth {

// The part of a v1::Reason that one node can tell, without any allocation. v1::ReasonCode says
// which fields are set. The texts point into the job's requirements and the node's spec.
struct Refusal {
  // False for the empty refusal, which means that the node takes the job.
  explicit operator bool() const { return code != v1::REASON_UNSPECIFIED; }

  // Whether it holds however long the job waits.
  bool IsPermanent() const { return code >= v1::REASON_OTHER_POOL; }

  // Equal for nodes that refuse for the same cause, although the amounts may differ.
  auto Cause() const { return std::tuple(code, resource, name, value, effect); }

  v1::Reason ToReason() const {
    v1::Reason reason;
    reason.set_code(code);
    reason.set_name(std::string(name));
    reason.set_value(std::string(value));
    reason.set_effect(std::string(effect));
    reason.set_resource(std::string(resource));
    reason.set_needed(needed);
    reason.set_available(available);
    return reason;
  }

  v1::ReasonCode code = v1::REASON_UNSPECIFIED;
  std::string_view name;
  std::string_view value;
  std::string_view effect;
  std::string_view resource;
  int64_t needed = 0;
  int64_t available = 0;
};

}  // namespace berth
