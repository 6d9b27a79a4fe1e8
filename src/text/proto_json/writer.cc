// Writes protobuf messages in the Go and Mesos dialects of JSON.
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <boost/json/serialize.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/strings.h"
#include "base/time.h"
#include "base/utf8.h"
#include "text/proto_json/dialects.h"
#include "text/proto_json/go_types.h"

namespace berth {
namespace {

using go_json::Special;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using R = google::protobuf::Reflection;

enum class Dialect { kGo, kMesos };

std::string MesosObject(const Message& message);

std::string Number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "0"; }

std::string Enum(const google::protobuf::EnumDescriptor& type, int number, Dialect dialect) {
  const auto* value = type.FindValueByNumber(number);
  if (value != nullptr && dialect == Dialect::kMesos) return '"' + value->name() + '"';
  if (value == nullptr || !value->options().HasExtension(word)) return std::to_string(number);
  return JsonString(value->options().GetExtension(word));
}

// `index` is that of an element, if the field is repeated.
std::string Element(const Message& message, const FieldDescriptor& field, int index = 0,
                    Dialect dialect = Dialect::kGo) {
  const R& reflection = *message.GetReflection();
  const auto get = [&](auto single, auto repeated) {
    return field.is_repeated() ? (reflection.*repeated)(message, &field, index)
                               : (reflection.*single)(message, &field);
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return std::to_string(get(&R::GetInt32, &R::GetRepeatedInt32));
    case FieldDescriptor::CPPTYPE_INT64:
      return std::to_string(get(&R::GetInt64, &R::GetRepeatedInt64));
    case FieldDescriptor::CPPTYPE_UINT32:
      return std::to_string(get(&R::GetUInt32, &R::GetRepeatedUInt32));
    case FieldDescriptor::CPPTYPE_UINT64:
      return std::to_string(get(&R::GetUInt64, &R::GetRepeatedUInt64));
    case FieldDescriptor::CPPTYPE_DOUBLE: return Number(get(&R::GetDouble, &R::GetRepeatedDouble));
    case FieldDescriptor::CPPTYPE_FLOAT: return Number(get(&R::GetFloat, &R::GetRepeatedFloat));
    case FieldDescriptor::CPPTYPE_BOOL:
      return get(&R::GetBool, &R::GetRepeatedBool) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_ENUM:
      return Enum(*field.enum_type(), get(&R::GetEnumValue, &R::GetRepeatedEnumValue), dialect);
    case FieldDescriptor::CPPTYPE_STRING: {
      const std::string text = get(&R::GetString, &R::GetRepeatedString);
      return JsonString(field.type() == FieldDescriptor::TYPE_BYTES ? absl::Base64Escape(text)
                                                                    : text);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
  }
  return (dialect == Dialect::kGo ? ToGoJson : MesosObject)(
      field.is_repeated() ? reflection.GetRepeatedMessage(message, &field, index)
                          : reflection.GetMessage(message, &field));
}

// A field's whole value: one element, a list or a map. Maps are sorted by the text of their keys.
std::string FieldValue(const Message& message, const FieldDescriptor& field, Dialect dialect) {
  if (!field.is_repeated()) return Element(message, field, 0, dialect);
  const R& reflection = *message.GetReflection();
  std::vector<std::string> parts(reflection.FieldSize(message, &field));
  for (int at = 0; at < std::ssize(parts); ++at) {
    if (field.is_map()) {
      const Message& entry = reflection.GetRepeatedMessage(message, &field, at);
      const std::string key = Element(entry, *field.message_type()->map_key());
      parts[at] = (key.starts_with('"') ? key : JsonString(key)) + ":" +
                  Element(entry, *field.message_type()->map_value(), 0, dialect);
    } else {
      parts[at] = Element(message, field, at, dialect);
    }
  }
  if (!field.is_map()) return fmt::format("[{}]", fmt::join(parts, ","));
  std::ranges::sort(parts);
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

void AddMembers(const Message& message, std::vector<std::string>& members) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (go_json::IsInlined(*field)) {
      AddMembers(message.GetReflection()->GetMessage(message, field), members);
      continue;
    }
    const std::string value = FieldValue(message, *field, Dialect::kGo);
    const bool is_zero =
        field->message_type() == nullptr && (value == "0" || value == "false" || value == R"("")");
    if (is_zero && !field->options().GetExtension(keeps_zero)) continue;
    std::string& member =
        members.emplace_back(fmt::format(R"("{}":{})", field->json_name(), value));
    // Go wraps a oneof in a struct field. The schema marks those that appear in JSON by a
    // capitalized name.
    if (const auto* choice = field->real_containing_oneof();
        choice && std::isupper(choice->name()[0]) != 0) {
      member = fmt::format(R"("{}":{{{}}})", choice->name(), member);
    }
  }
}

std::string MesosObject(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::string text = "{";
  for (const FieldDescriptor* field : fields) {
    text.append(text.size() > 1 ? ",\"" : "\"").append(field->name()).append("\":");
    text += FieldValue(message, *field, Dialect::kMesos);
  }
  return text + "}";
}

// Writes each character beyond ASCII as \u escapes. `json` must be valid UTF-8.
std::string ToAscii(std::string json) {
  if (std::ranges::all_of(json, [](char c) { return absl::ascii_isascii(c); })) return json;
  std::string ascii;
  for (const uint16_t unit : ToUtf16(json)) {
    if (unit <= 0x7F) {
      ascii += static_cast<char>(unit);
    } else {
      ascii += fmt::format("\\u{:04x}", unit);
    }
  }
  return ascii;
}

}  // namespace

std::string ToMesosJson(const Message& message) { return ToAscii(MesosObject(message)); }

std::string JsonString(std::string_view text) {
  const std::string valid = ToValidUtf8(text);
  return boost::json::serialize(boost::json::string_view(valid));
}

std::string ToGoJson(const Message& message) {
  const auto& type = *message.GetDescriptor();
  const auto first_integer = [&] {
    return message.GetReflection()->GetInt64(message, type.field(0));
  };
  switch (go_json::SpecialOf(type)) {
    case Special::kQuantity: return Element(message, *type.field(0));
    case Special::kIntOrString: return Element(message, *type.field(first_integer() == 0 ? 1 : 2));
    case Special::kTime:
      if (first_integer() <= 0 || first_integer() > INT64_MAX / 1'000'000) return "null";
      return JsonString(FormatRfc3339(Time(std::chrono::seconds(first_integer()))));
    case Special::kNone: break;
  }
  std::vector<std::string> members;
  AddMembers(message, members);
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace berth
