#include "api/mesos/calls.h"

#include "base/strings.h"
#include "net/http/router.h"
#include "text/proto_json/dialects.h"

namespace berth::mesos {
namespace {

constexpr size_t kUuidBytes = 16;
constexpr size_t kMaxFieldListBytes = 500;

std::string MediaTypeOf(std::string_view header) {
  return Lower(Trim(SplitOnce(header, ';').before));
}

// Whether the Accept header allows `encoding`. The most specific media range decides, so
// "application/json;q=0, */*" does not allow JSON. An empty header allows everything.
bool Accepts(std::string_view header, Encoding encoding) {
  for (const char* wanted : {ContentTypeOf(encoding), "application/*", "*/*"}) {
    for (const std::string_view range : Split(header, ',')) {
      if (MediaTypeOf(range) != wanted) continue;
      return std::ranges::none_of(Split(range, ';'), [](std::string_view parameter) {
        const auto [name, value] = SplitOnce(Trim(parameter), '=');
        return name == "q" && ParseDouble(value.value_or("")) == 0.0;
      });
    }
  }
  return Trim(header).empty();
}

Status Parse(const std::string& body, Encoding encoding, Call& call) {
  if (encoding == Encoding::kProtobuf)
    return call.ParsePartialFromString(body) ? Ok() : Invalid("the body is not a Call in protobuf");
  ASSIGN_OR_RETURN(const auto file, ParseJson("body", body));
  return ReadMesosJson(Field::DocumentsOf(*file).front(), call);
}

Status Validate(const Call& call) {
  if (!call.IsInitialized())
    return Invalid("required fields are missing: {}",
                   call.InitializationErrorString().substr(0, kMaxFieldListBytes));
  if (!call.has_type()) return Invalid("type: it is missing, or not known");
  const auto* body = Call::descriptor()->FindFieldByName(Lower(Call::Type_Name(call.type())));
  if (body != nullptr && call.type() != Call::REVIVE && call.type() != Call::SUPPRESS &&
      !Call::GetReflection()->HasField(call, body))
    return Invalid("{}: it is missing", body->name());
  if (call.type() != Call::SUBSCRIBE && !call.has_framework_id())
    return Invalid("framework_id: it is missing");
  if (call.type() == Call::SUBSCRIBE || call.type() == Call::UPDATE_FRAMEWORK) {
    const Call::Subscribe& subscribe =
        call.type() == Call::SUBSCRIBE ? call.subscribe() : call.update_framework();
    if (subscribe.framework_info().id().value() != call.framework_id().value())
      return Invalid("framework_id: it differs from framework_info.id");
  }
  if (call.type() == Call::ACKNOWLEDGE && call.acknowledge().uuid().size() != kUuidBytes)
    return Invalid("acknowledge.uuid: it must have {} bytes", kUuidBytes);
  return Ok();
}

}  // namespace

std::optional<Encoding> AcceptedEncoding(const HttpRequest& request) {
  for (const Encoding encoding : {Encoding::kJson, Encoding::kProtobuf}) {
    if (Accepts(request.Header("accept"), encoding)) return encoding;
  }
  return std::nullopt;
}

std::variant<Call, HttpResponse> ReadCall(const HttpRequest& request) {
  const std::string type = MediaTypeOf(request.Header("content-type"));
  const Encoding encoding =
      type == ContentTypeOf(Encoding::kJson) ? Encoding::kJson : Encoding::kProtobuf;
  if (type != ContentTypeOf(encoding))
    return HttpResponse{type.empty() ? 400 : 415,
                        "Content-Type: it must be application/json or application/x-protobuf\n"};
  Call call;
  Status status = Parse(request.body, encoding, call);
  if (status.ok()) status = Validate(call);
  if (!status.ok()) return ErrorResponse(status);
  if ((call.type() == Call::SUBSCRIBE || call.type() == Call::RECONCILE_OPERATIONS) &&
      !AcceptedEncoding(request))
    return HttpResponse{406, "Accept: it must allow application/json or application/x-protobuf\n"};
  if (call.type() == Call::SUBSCRIBE && request.headers.contains("mesos-stream-id"))
    return ErrorResponse(Invalid("Mesos-Stream-Id: a SUBSCRIBE must not have one"));
  return call;
}

HttpResponse ErrorResponse(const Status& cause) {
  // Overload is reported as 503, because that is the status after which frameworks retry.
  HttpResponse response{cause.code() == Code::kResourceExhausted ? 503 : HttpStatusOf(cause.code()),
                        fmt::format("{}\n", MessageOf(cause))};
  if (response.status == 401) response.headers["WWW-Authenticate"] = R"(Basic realm="berth")";
  return response;
}

}  // namespace berth::mesos
