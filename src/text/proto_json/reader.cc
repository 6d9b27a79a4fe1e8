// Reads JSON into protobuf messages, for the native API and for both foreign dialects.
#include <absl/strings/escaping.h>

#include <cmath>
#include <limits>

#include "base/strings.h"
#include "base/time.h"
#include "text/options.h"
#include "text/proto_json/dialects.h"
#include "text/proto_json/go_types.h"
#include "text/proto_json/native.h"

namespace berth {
namespace {

using go_json::Special;
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using R = google::protobuf::Reflection;

struct ReadOptions {
  const OnUnknownKey& on_unknown;
  bool is_mesos = false;
  bool is_native = false;
};

Status ReadMessage(const Field& field, Message& message, const ReadOptions& options);

// Compares regardless of case and underscores. Dashes are ignored only in `b`.
bool SameName(std::string_view a, std::string_view b) {
  for (;; a.remove_prefix(1), b.remove_prefix(1)) {
    while (a.starts_with('_')) a.remove_prefix(1);
    while (b.starts_with('_') || b.starts_with('-')) b.remove_prefix(1);
    if (a.empty() || b.empty()) return a.empty() && b.empty();
    if (std::tolower(static_cast<unsigned char>(a[0])) !=
        std::tolower(static_cast<unsigned char>(b[0])))
      return false;
  }
}

// The field named by `key`, or the inlined field that contains it. Null if there is none.
const FieldDescriptor* FindField(const Descriptor& type, std::string_view key) {
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    if (go_json::IsInlined(field) ? FindField(*field.message_type(), key) != nullptr
                                  : SameName(field.name(), key))
      return &field;
  }
  return nullptr;
}

void ListKeys(const Descriptor& type, const ReadOptions& options,
              std::vector<std::string_view>& keys) {
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    if (go_json::IsInlined(field)) {
      ListKeys(*field.message_type(), options, keys);
    } else {
      keys.emplace_back(options.is_native ? field.name() : field.json_name());
    }
  }
}

template <class Integer>
Result<Integer> ReadInteger(const Field& field) {
  constexpr auto kMax =
      static_cast<int64_t>(std::min<uint64_t>(std::numeric_limits<Integer>::max(), INT64_MAX));
  return field.Parsed(Between(std::numeric_limits<Integer>::min(), kMax));
}

Result<double> ReadDouble(const Field& field, const ReadOptions& options) {
  return field.Parsed([&](std::string_view text) -> Result<double> {
    if (options.is_mesos && text == "Infinity") return std::numeric_limits<double>::infinity();
    if (const auto number = ParseDouble(text)) return *number;
    return Invalid("{} is not a number", Quoted(text));
  });
}

Result<int> ReadEnum(const Field& field, const google::protobuf::EnumDescriptor& type,
                     const ReadOptions& options) {
  ASSIGN_OR_RETURN(const std::string text, field.Text());
  std::vector<std::string> names;
  for (int i = 0; i < type.value_count(); ++i) {
    const auto& value = *type.value(i);
    const std::string own_word =
        options.is_native ? EnumWord(type, value.number()) : value.options().GetExtension(word);
    names.emplace_back(own_word.empty() ? value.name() : own_word);
    if (SameName(text, names.back()) || text == value.name() ||
        ParseInteger<int>(text) == value.number())
      return value.number();
  }
  return field.Fail(fmt::format("{} is not one of {}", Quoted(text), fmt::join(names, ", ")));
}

Result<std::string> ReadString(const Field& field, bool is_bytes) {
  ASSIGN_OR_RETURN(std::string text, field.IsNull() ? std::string() : field.Text());
  if (!is_bytes) return text;
  std::string bytes;
  if (absl::Base64Unescape(text, &bytes)) return bytes;
  return field.Fail("it is not base64");
}

// Sets the field, or adds an element to it.
Status ReadElement(const Field& source, Message& message, const FieldDescriptor& field,
                   const ReadOptions& options) {
  const R& reflection = *message.GetReflection();
  const auto put = [&](auto value, auto set, auto add) {
    RETURN_IF_ERROR(value.status());
    (reflection.*(field.is_repeated() ? add : set))(&message, &field, *std::move(value));
    return Ok();
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return put(ReadInteger<int32_t>(source), &R::SetInt32, &R::AddInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return put(ReadInteger<int64_t>(source), &R::SetInt64, &R::AddInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return put(ReadInteger<uint32_t>(source), &R::SetUInt32, &R::AddUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return put(ReadInteger<uint64_t>(source), &R::SetUInt64, &R::AddUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return put(ReadDouble(source, options), &R::SetDouble, &R::AddDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(ReadDouble(source, options), &R::SetFloat, &R::AddFloat);
    case FieldDescriptor::CPPTYPE_BOOL: return put(source.Boolean(), &R::SetBool, &R::AddBool);
    case FieldDescriptor::CPPTYPE_ENUM: {
      const Result<int> number = ReadEnum(source, *field.enum_type(), options);
      if (!number.ok() && options.is_mesos && !field.is_required()) return Ok();
      return put(number, &R::SetEnumValue, &R::AddEnumValue);
    }
    case FieldDescriptor::CPPTYPE_STRING:
      return put(ReadString(source, field.type() == FieldDescriptor::TYPE_BYTES), &R::SetString,
                 &R::AddString);
    case FieldDescriptor::CPPTYPE_MESSAGE: break;
  }
  return ReadMessage(source,
                     field.is_repeated() ? *reflection.AddMessage(&message, &field)
                                         : *reflection.MutableMessage(&message, &field),
                     options);
}

Status ReadMap(const Field& source, Message& message, const FieldDescriptor& field,
               const ReadOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<Field> members, source.Members());
  for (const Field& member : members) {
    Message& entry = *message.GetReflection()->AddMessage(&message, &field);
    entry.GetReflection()->SetString(&entry, field.message_type()->map_key(),
                                     std::string(member.key()));
    if (!member.IsNull())
      RETURN_IF_ERROR(ReadElement(member, entry, *field.message_type()->map_value(), options));
  }
  return Ok();
}

Status ReadMember(const Field& member, Message& message, const ReadOptions& options) {
  const FieldDescriptor* field = FindField(*message.GetDescriptor(), member.key());
  if (field == nullptr) {
    std::vector<std::string_view> known;
    ListKeys(*message.GetDescriptor(), options, known);
    return options.on_unknown(member, known);
  }
  if (member.IsNull()) return Ok();
  if (go_json::IsInlined(*field))
    return ReadMember(member, *message.GetReflection()->MutableMessage(&message, field), options);
  if (!field->is_repeated()) return ReadElement(member, message, *field, options);
  message.GetReflection()->ClearField(&message, field);  // If a key repeats, the last one wins.
  if (field->is_map()) return ReadMap(member, message, *field, options);
  return member.ForEachItem(
      [&](const Field& item) { return ReadElement(item, message, *field, options); });
}

Status ReadMessage(const Field& field, Message& message, const ReadOptions& options) {
  const Descriptor& type = *message.GetDescriptor();
  const R& reflection = *message.GetReflection();
  switch (go_json::SpecialOf(type)) {
    case Special::kQuantity: return ReadElement(field, message, *type.field(0), options);
    case Special::kIntOrString: {
      const bool is_text = field.IsQuoted() || !ReadInteger<int64_t>(field).ok();
      reflection.SetInt64(&message, type.field(0), is_text ? 1 : 0);
      return ReadElement(field, message, *type.field(is_text ? 2 : 1), options);
    }
    case Special::kTime: {
      ASSIGN_OR_RETURN(const Time time, field.Parsed(ParseRfc3339));
      reflection.SetInt64(&message, type.field(0), Micros(time) / 1'000'000);
      return Ok();
    }
    case Special::kNone: break;
  }
  ASSIGN_OR_RETURN(const std::vector<Field> members, field.Members());
  for (const Field& member : members) RETURN_IF_ERROR(ReadMember(member, message, options));
  return Ok();
}

}  // namespace

Status ReadGoJson(const Field& field, Message& message, const OnUnknownKey& on_unknown) {
  return ReadMessage(field, message, {on_unknown});
}

Status ReadMesosJson(const Field& field, Message& message) {
  return ReadMessage(field, message, {IgnoreKey, /*is_mesos=*/true});
}

Status ReadJson(const Field& field, Message& message) {
  return ReadMessage(field, message, {.on_unknown = RefuseKey, .is_native = true});
}

Status ParseGoJson(const std::string& name, std::string_view text, Message& message) {
  ASSIGN_OR_RETURN(const auto file, ParseJson(name, text));
  for (const Field& document : Field::DocumentsOf(*file))
    RETURN_IF_ERROR(ReadGoJson(document, message, IgnoreKey));
  return Ok();
}

}  // namespace berth
