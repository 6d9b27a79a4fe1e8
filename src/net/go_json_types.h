// What reading and writing net/json_dialects.h have in common.
#pragma once

#include <google/protobuf/descriptor.h>

#include "berth/options.pb.h"

namespace berth::go_json {

// Kubernetes' messages that are one JSON value. Their fields are used by position.
enum class Special { kNone, kQuantity, kIntOrString, kTime };

inline Special SpecialOf(const google::protobuf::Descriptor& type) {
  if (type.full_name() == "k8s.io.apimachinery.pkg.api.resource.Quantity")
    return Special::kQuantity;
  if (type.full_name() == "k8s.io.apimachinery.pkg.util.intstr.IntOrString")
    return Special::kIntOrString;
  return type.full_name() == "k8s.io.apimachinery.pkg.apis.meta.v1.Time" ? Special::kTime
                                                                         : Special::kNone;
}

inline bool IsInlined(const google::protobuf::FieldDescriptor& field) {
  return field.options().GetExtension(inlined);
}

}  // namespace berth::go_json
