#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "base/status.h"

namespace berth {

class Field;

// The native API's JSON, on one line. Fields keep their names from the schema, and are all present
// except for optional ones and messages that are not set. Integers are numbers, bytes are base64,
// and an enum is its name in lower case without the prefix: JOB_STATE_QUEUED is "queued".
std::string ToJson(const google::protobuf::Message& message);
// Merges that into `message`. Any field may be left out, and an unknown key is an error.
Status ReadJson(const Field& field, google::protobuf::Message& message);

// That spelling of an enum's value; its number if this release does not know it.
std::string EnumWord(const google::protobuf::EnumDescriptor& type, int number);

template <class Enum>
std::string EnumWord(Enum value) {
  return EnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

}  // namespace berth
