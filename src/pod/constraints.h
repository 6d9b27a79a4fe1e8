// The parts of a pod spec that choose nodes, and a node's taints.
#pragma once

#include "berth/v1/types.pb.h"
#include "pod/pod_spec.h"

namespace berth {

// Adds the keys nodeSelector, affinity and tolerations. Preferences are noted in `ignored`.
void AddConstraintKeys(v1::JobSpec& spec, IgnoredKeys& ignored, Field::Keys& keys);

// Leaves out those that only express a preference.
Status ReadTaints(const Field& list, v1::NodeSpec& node, IgnoredKeys& ignored);

Status ReadTextMap(const Field& map, google::protobuf::Map<std::string, std::string>& into);

}  // namespace berth
