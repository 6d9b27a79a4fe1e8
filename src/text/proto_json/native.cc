#include "text/proto_json/native.h"

#include <absl/strings/escaping.h>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include <map>

#include "base/strings.h"

namespace berth {
namespace {

namespace json = boost::json;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

json::value Convert(const Message& message);

// `index` is that of an element, if the field is repeated.
json::value Convert(const Message& message, const FieldDescriptor& field, int index = 0) {
  const Reflection& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field.is_repeated() ? (reflection.*repeated)(message, &field, index)
                               : (reflection.*single)(message, &field);
  };
  using R = Reflection;
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32: return get(&R::GetInt32, &R::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64: return get(&R::GetInt64, &R::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32: return get(&R::GetUInt32, &R::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64: return get(&R::GetUInt64, &R::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE: return get(&R::GetDouble, &R::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT: return get(&R::GetFloat, &R::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL: return get(&R::GetBool, &R::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return json::string(
          EnumWord(*field.enum_type(), get(&R::GetEnumValue, &R::GetRepeatedEnumValue)));
    case FieldDescriptor::CPPTYPE_STRING: {
      const std::string text = get(&R::GetString, &R::GetRepeatedString);
      return json::string(field.type() == FieldDescriptor::TYPE_BYTES ? absl::Base64Escape(text)
                                                                      : text);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
  }
  return Convert(field.is_repeated() ? reflection.GetRepeatedMessage(message, &field, index)
                                     : reflection.GetMessage(message, &field));
}

// Sorted by key, so that equal maps print alike.
json::object ConvertMap(const json::array& entries) {
  std::map<std::string, const json::value*> sorted;
  for (const json::value& entry : entries) {
    const json::value& key = entry.at("key");
    sorted[key.is_string() ? std::string(key.get_string()) : json::serialize(key)] =
        &entry.at("value");
  }
  json::object object;
  for (const auto& [key, value] : sorted) object[key] = *value;
  return object;
}

json::value Convert(const Message& message) {
  const Reflection& reflection = *message.GetReflection();
  json::object object;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor& field = *message.GetDescriptor()->field(i);
    if (field.is_repeated()) {
      json::array items;
      for (int at = 0; at < reflection.FieldSize(message, &field); ++at) {
        items.push_back(Convert(message, field, at));
      }
      object[field.name()] = field.is_map() ? json::value(ConvertMap(items)) : std::move(items);
    } else if (!field.has_presence() || reflection.HasField(message, &field)) {
      object[field.name()] = Convert(message, field);
    }
  }
  return object;
}

}  // namespace

std::string ToJson(const Message& message) { return json::serialize(Convert(message)); }

std::string EnumWord(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) return std::to_string(number);
  // The first value of every enum is PREFIX_UNSPECIFIED.
  return Lower(value->name().substr(type.value(0)->name().rfind('_') + 1));
}

}  // namespace berth
