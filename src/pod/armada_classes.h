// The priority classes that Armada's default configuration has, and that its jobs name.
#pragma once

#include "model/policy.h"

namespace berth {

inline constexpr const char* kArmadaDefaultClass = "armada-default";
inline constexpr const char* kArmadaPreemptibleClass = "armada-preemptible";

// All three are as urgent as berth's default class.
inline Policy WithArmadaClasses(Policy policy) {
  const int32_t urgency = policy.classes.at(std::string(kDefaultClass)).urgency;
  policy.classes[kArmadaDefaultClass] = {urgency, /*preemptible=*/false};
  policy.classes[kArmadaPreemptibleClass] = {urgency, /*preemptible=*/true};
  policy.classes["armada-resilient"] = {urgency, /*preemptible=*/false};
  return policy;
}

}  // namespace berth
