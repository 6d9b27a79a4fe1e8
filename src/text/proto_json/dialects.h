// Converts protobuf messages to and from the JSON of other systems.
//
// The Go dialect is what Go's encoding/json makes of generated structs. Kubernetes and Armada use
// it. Keys are in lower camel case, zero values are left out, and integers and enums are numbers.
// The options in berth/options.proto mark the exceptions.
//
// The Mesos dialect uses the schema's own names for keys and enum values, includes every field that
// is set, and is pure ASCII.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <span>
#include <string>

#include "text/field.h"

namespace berth {

// Both write one line.
std::string ToGoJson(const google::protobuf::Message& message);
std::string ToMesosJson(const google::protobuf::Message& message);
// A JSON string literal, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// Called for a member whose key is not one of `known`. Reading continues if it returns OK.
using OnUnknownKey =
    std::function<Status(const Field& member, std::span<const std::string_view> known)>;

inline Status RefuseKey(const Field& member, std::span<const std::string_view> known) {
  return member.Unknown(known);
}

inline Status IgnoreKey(const Field& /*member*/, std::span<const std::string_view> /*known*/) {
  return Ok();
}

// Merges JSON or YAML into `message`. Keys match regardless of case, underscores and dashes. Null
// values are skipped, numbers may be quoted, and enum values may be given by name.
Status ReadGoJson(const Field& field, google::protobuf::Message& message,
                  const OnUnknownKey& on_unknown = RefuseKey);
// Parses strict JSON from another program, and reads it as ReadGoJson does. Unknown keys are
// ignored. `name` is used in errors.
Status ParseGoJson(const std::string& name, std::string_view text,
                   google::protobuf::Message& message);

// Like ReadGoJson, except that unknown keys and unknown values of optional enums are ignored, and a
// number may be "Infinity". The caller must check for required fields.
Status ReadMesosJson(const Field& field, google::protobuf::Message& message);

}  // namespace berth
