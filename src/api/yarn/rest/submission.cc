#include "api/yarn/rest/submission.h"

#include <absl/strings/escaping.h>

#include "base/strings.h"
#include "hadoop/credentials.h"
#include "net/address.h"

namespace berth::yarn {
namespace {

using Reader = std::function<Status(const Field&)>;

Reader Integer(int64_t least, int64_t most, const std::function<void(int64_t)>& set) {
  return [=](const Field& field) {
    ASSIGN_OR_RETURN(const int64_t value, field.Parsed(Between(least, most)));
    set(value);
    return Ok();
  };
}

Reader Boolean(const std::function<void(bool)>& set) {
  return [=](const Field& field) {
    ASSIGN_OR_RETURN(const bool value, field.Boolean());
    set(value);
    return Ok();
  };
}

Status Unsupported(const Field& field) {
  return field.IsEmpty() ? Ok() : field.Fail("berth does not have this");
}

// Reads each item of a list. As in Hadoop, a single item may stand in place of the list.
Reader Each(const Reader& read) {
  return [=](const Field& field) { return field.IsList() ? field.ForEachItem(read) : read(field); };
}

// Reads a list in the form {key: [...]}.
Reader Under(std::string_view key, const Reader& read) {
  return [=](const Field& field) { return field.Read({{key, Each(read)}}); };
}

// Reads a map in Hadoop's form, {"entry": [{"key": ..., "value": ...}]}.
Reader Entries(const std::function<Status(const std::string& key, const Field& value)>& read) {
  return Under("entry", [=](const Field& entry) {
    std::string key;
    std::optional<Field> value;
    RETURN_IF_ERROR(entry.Read({{"key", Into(key)}, {"value", Keep(value)}}));
    return value ? read(key, *value) : entry.Fail("it needs a value");
  });
}

Result<std::string> DecodeBase64(std::string_view text) {
  const std::string coded(text);
  std::string bytes;
  if (absl::Base64Unescape(coded, &bytes) || absl::WebSafeBase64Unescape(coded, &bytes))
    return bytes;
  return Invalid("it is not base64");
}

// Reads a map whose values are in base64.
Reader Decoded(std::map<std::string, std::string>& target) {
  return Entries([&target](const std::string& key, const Field& value) {
    ASSIGN_OR_RETURN(target[key], value.Parsed(DecodeBase64));
    return Ok();
  });
}

template <class Enum>
Result<Enum> ReadEnum(const Field& field, const std::string& word) {
  const auto* value = google::protobuf::GetEnumDescriptor<Enum>()->FindValueByName(Upper(word));
  if (value == nullptr) return field.Fail(Quoted(word) + " is not one of the choices");
  return static_cast<Enum>(value->number());
}

// Parses a URL such as "hdfs://host:8020/a", "file:///a" or "file:/a".
Result<wire::LocalResource::Url> ParseUrl(std::string_view text) {
  const auto [scheme, after] = SplitOnce(text, ':');
  if (!after || !after->starts_with('/'))
    return Invalid("{} is not a URL such as hdfs://HOST:PORT/PATH", Quoted(text));
  wire::LocalResource::Url url;
  url.set_scheme(std::string(scheme));
  url.set_port(-1);
  std::string_view path = *after;
  if (path.starts_with("//")) {
    const std::string_view authority = SplitOnce(path.substr(2), '/').before;
    path.remove_prefix(2 + authority.size());
    const auto [first, rest] = SplitOnce(authority, '@');
    if (rest) url.set_user(std::string(first));
    const std::string_view host = rest.value_or(first);
    const Result<Address> address = Address::Parse(host);
    if (!host.empty()) url.set_host(address.ok() ? address->host : std::string(host));
    if (address.ok()) url.set_port(address->port);
  }
  url.set_file(std::string(path));
  return url;
}

Status ReadLocalResource(const Field& field, wire::LocalResource& resource) {
  std::string url;
  std::string type = "FILE";
  std::string visibility = "APPLICATION";
  RETURN_IF_ERROR(field.Read({
      {"resource", Into(url)},
      {"type", Into(type)},
      {"visibility", Into(visibility)},
      {"size", Integer(-1, INT64_MAX, [&](int64_t size) { resource.set_size(size); })},
      {"timestamp", Integer(0, INT64_MAX, [&](int64_t time) { resource.set_timestamp(time); })},
      {"pattern", [&](const Field& pattern) { return Into(*resource.mutable_pattern())(pattern); }},
  }));
  const auto parsed = ParseUrl(url);
  RETURN_IF_ERROR(field.Locate(parsed.status()));
  *resource.mutable_url() = *parsed;
  ASSIGN_OR_RETURN(const auto kind, ReadEnum<wire::LocalResource::Type>(field, type));
  ASSIGN_OR_RETURN(const auto seen_by,
                   ReadEnum<wire::LocalResource::Visibility>(field, visibility));
  resource.set_type(kind);
  resource.set_visibility(seen_by);
  return Ok();
}

Status ReadMaster(const Field& field, wire::LaunchContext& master) {
  std::map<std::string, std::string> tokens;
  std::map<std::string, std::string> secrets;
  std::map<std::string, std::string> service_data;
  RETURN_IF_ERROR(field.Read({
      {"commands",
       Under("command",
             [&](const Field& command) { return Into(*master.add_commands())(command); })},
      {"environment", Entries([&](const std::string& key, const Field& value) {
         wire::Entry& entry = *master.add_environment();
         entry.set_key(key);
         return Into(*entry.mutable_value())(value);
       })},
      {"local-resources", Entries([&](const std::string& key, const Field& value) {
         wire::LaunchContext::Named& named = *master.add_local_resources();
         named.set_name(key);
         return ReadLocalResource(value, *named.mutable_resource());
       })},
      {"application-acls", Entries([&](const std::string& key, const Field& value) {
         ASSIGN_OR_RETURN(const auto access, ReadEnum<wire::Acl::Access>(value, key));
         wire::Acl& acl = *master.add_acls();
         acl.set_access(access);
         return Into(*acl.mutable_who())(value);
       })},
      {"service-data", Decoded(service_data)},
      {"credentials",
       [&](const Field& both) {
         return both.Read({{"tokens", Decoded(tokens)}, {"secrets", Decoded(secrets)}});
       }},
  }));
  for (auto& [service, data] : service_data) {
    wire::Entry& entry = *master.add_service_data();
    entry.set_key(service);
    entry.set_value(std::move(data));
  }
  master.set_credentials(hadoop::MakeCredentials(tokens, secrets));
  return Ok();
}

Status ReadSize(const Field& field, wire::Resource& size) {
  return field.Read(
      {{"memory", Integer(0, INT64_MAX, [&](int64_t memory) { size.set_memory(memory); })},
       {"vcores", Integer(0, INT32_MAX, [&](int32_t vcores) { size.set_vcores(vcores); })}});
}

Status ReadLogAggregation(const Field& field, wire::LogAggregation& logs) {
  // A field that is set replaces Hadoop's default even if it is empty, so a field is touched only
  // when its key is present.
  const auto text = [&](std::string* (wire::LogAggregation::*member)()) {
    return [&logs, member](const Field& value) { return Into(*(logs.*member)())(value); };
  };
  using Logs = wire::LogAggregation;
  return field.Read(
      {{"log-include-pattern", text(&Logs::mutable_include_pattern)},
       {"log-exclude-pattern", text(&Logs::mutable_exclude_pattern)},
       {"rolled-log-include-pattern", text(&Logs::mutable_rolled_include_pattern)},
       {"rolled-log-exclude-pattern", text(&Logs::mutable_rolled_exclude_pattern)},
       {"log-aggregation-policy-class-name", text(&Logs::mutable_policy_class)},
       {"log-aggregation-policy-parameters", text(&Logs::mutable_policy_parameters)}});
}

}  // namespace

Result<wire::Submission> ReadSubmission(const Field& document) {
  wire::Submission out;
  std::string id;
  // Makes the default explicit, because mutable_type() below would start from an empty string.
  out.set_type(out.type());
  RETURN_IF_ERROR(document.Read({
      {"application-id", Into(id)},
      {"application-name", Into(*out.mutable_name())},
      {"application-type", Into(*out.mutable_type())},
      {"queue", Into(*out.mutable_queue())},
      {"priority", Integer(INT32_MIN, INT32_MAX,
                           [&](int32_t value) { out.mutable_priority()->set_value(value); })},
      {"unmanaged-am", Boolean([&](bool value) { out.set_unmanaged(value); })},
      {"max-app-attempts",
       Integer(INT32_MIN, INT32_MAX, [&](int32_t value) { out.set_most_attempts(value); })},
      {"attempt-failures-validity-interval",
       Integer(-1, INT64_MAX, [&](int64_t value) { out.set_failures_count_for_ms(value); })},
      {"keep-containers-across-application-attempts",
       Boolean([&](bool value) { out.set_keeps_containers(value); })},
      // There are no delegation tokens to cancel.
      {"cancel-tokens-when-complete", Boolean([](bool /*value*/) {})},
      {"application-tags",
       Under("tag", [&](const Field& tag) { return Into(*out.add_tags())(tag); })},
      {"resource", [&](const Field& field) { return ReadSize(field, *out.mutable_size()); }},
      {"am-container-spec",
       [&](const Field& field) { return ReadMaster(field, *out.mutable_master()); }},
      {"log-aggregation-context",
       [&](const Field& field) {
         return ReadLogAggregation(field, *out.mutable_log_aggregation());
       }},
      {"app-node-label-expression", Unsupported},
      {"am-container-node-label-expression", Unsupported},
      {"reservation-id", Unsupported},
  }));
  const auto parsed = ParseApplicationId(id);
  RETURN_IF_ERROR(Within("application-id", parsed.status()));
  *out.mutable_id() = *parsed;
  return out;
}

}  // namespace berth::yarn
