// Messages in other systems' JSON.
//
// Go's is how encoding/json spells generated structs, which Kubernetes and Armada use. Keys are in
// lower camel case, zeros are left out, and integers and enums are numbers. berth/options.proto has
// the exceptions.
//
// Mesos's has the schema's own names for keys and enums, every field that is set, and only ASCII.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <span>
#include <string>

#include "net/field.h"

namespace berth {

// Both are on one line.
std::string ToGoJson(const google::protobuf::Message& message);
std::string ToMesosJson(const google::protobuf::Message& message);
// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// Gets a member whose key is none of `known`. Reading goes on if it returns OK.
using OnUnknownKey =
    std::function<Status(const Field& member, std::span<const std::string_view> known)>;

inline Status RefuseKey(const Field& member, std::span<const std::string_view> known) {
  return member.Unknown(known);
}

inline Status PassOverKey(const Field& /*member*/, std::span<const std::string_view> /*known*/) {
  return Ok();
}

// Merges JSON or YAML into `message`. Keys match in any case and with any underscores or dashes,
// null is passed over, numbers may be quoted, and enums may be named.
Status ReadGoJson(const Field& field, google::protobuf::Message& message,
                  const OnUnknownKey& on_unknown = RefuseKey);
// The same from the text of a program's answer, whose unknown keys are passed over.
Status ParseGoJson(const std::string& name, std::string_view text,
                   google::protobuf::Message& message);

// As ReadGoJson, except that unknown keys and unknown names of optional enums are passed over, and
// a number may be "Infinity". Required fields are the caller's to check.
Status ReadMesosJson(const Field& field, google::protobuf::Message& message);

}  // namespace berth
