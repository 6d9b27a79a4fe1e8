// Messages as Go's encoding/json spells their generated structs, which is the JSON of Kubernetes
// and of Armada. Keys are in lower camel case, zeros are left out, and integers and enums are
// numbers. berth/options.proto has the exceptions.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <span>
#include <string>

#include "net/field.h"

namespace berth {

// On one line.
std::string ToGoJson(const google::protobuf::Message& message);
// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// Gets a member whose key is none of `known`. Reading goes on if it returns OK.
using OnUnknownKey =
    std::function<Status(const Field& member, std::span<const std::string_view> known)>;

inline Status RefuseKey(const Field& member, std::span<const std::string_view> known) {
  return member.Unknown(known);
}

// Merges JSON or YAML into `message`. Keys match in any case and with any underscores, null is
// passed over, numbers may be quoted, and enums may be named.
Status ReadGoJson(const Field& field, google::protobuf::Message& message,
                  const OnUnknownKey& on_unknown = RefuseKey);

}  // namespace berth
