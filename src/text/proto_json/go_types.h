// The special cases that the reader and the writer of Go's JSON dialect share.
#pragma once

#include <google/protobuf/descriptor.h>

#include "berth/options.pb.h"

namespace berth::go_json {

// Kubernetes messages that appear in JSON as a single value, and not as an object. The reader and
// the writer address their fields by position.
enum class Special { kNone, kQuantity, kIntOrString, kTime };

inline Special SpecialOf(const google::protobuf::Descriptor& type) {
  if (type.full_name() == "k8s.io.apimachinery.pkg.api.resource.Quantity")
    return Special::kQuantity;
  if (type.full_name() == "k8s.io.apimachinery.pkg.util.intstr.IntOrString")
    return Special::kIntOrString;
  return type.full_name() == "k8s.io.apimachinery.pkg.apis.meta.v1.Time" ? Special::kTime
                                                                         : Special::kNone;
}

// Whether the field's members appear directly in its parent, as those of an embedded Go struct do.
inline bool IsInlined(const google::protobuf::FieldDescriptor& field) {
  return field.options().GetExtension(inlined);
}

}  // namespace berth::go_json
