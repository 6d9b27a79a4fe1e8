// Converts protobuf messages to and from the JSON of the native API.
#pragma once

#include <google/protobuf/message.h>

#include <string>

#include "base/status.h"

namespace berth {

class Field;

// Writes one line. Fields keep their names from the schema, and all are present except unset
// optional fields and unset messages. Integers are numbers, and bytes are Base64. An enum value is
// its name in lower case without the prefix: JOB_STATE_QUEUED is "queued".
std::string ToJson(const google::protobuf::Message& message);
// Merges JSON of that form into `message`. Any field may be left out, and an unknown key is an
// error.
Status ReadJson(const Field& field, google::protobuf::Message& message);

// An enum value as ToJson writes it, or its number if this release does not know the value.
std::string EnumWord(const google::protobuf::EnumDescriptor& type, int number);

template <class Enum>
std::string EnumWord(Enum value) {
  return EnumWord(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

}  // namespace berth
