#include "net/http/gateway.h"

#include "base/strings.h"
#include "base/utf8.h"
#include "text/proto_json/dialects.h"
#include "text/proto_json/native.h"

namespace berth {
namespace {

constexpr size_t kMaxWarningBytes = 500;
constexpr size_t kMaxMessageBytes = 2000;

HttpResponse Json(int status, std::string body) {
  return {status, std::move(body), "application/json"};
}

std::string QuotedMessage(const Status& error) {
  return JsonString(MessageOf(error).substr(0, kMaxMessageBytes));
}

HttpResponse UnaryError(const Status& error) {
  return Json(HttpStatusOf(error.code()),
              fmt::format(R"({{"error":{0},"code":{1},"message":{0}}})", QuotedMessage(error),
                          static_cast<int>(error.code())));
}

std::string_view PhraseOf(int status) {
  switch (status) {
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 503: return "Service Unavailable";
    default: return "Internal Server Error";
  }
}

HttpResponse StreamError(const Status& error) {
  const int status = HttpStatusOf(error.code());
  return Json(
      status,
      fmt::format(R"({{"error":{{"grpc_code":{},"http_code":{},"message":{},"http_status":"{}"}}}})"
                  "\n",
                  static_cast<int>(error.code()), status, QuotedMessage(error), PhraseOf(status)));
}

HttpResponse NativeError(const Status& error) {
  return Json(HttpStatusOf(error.code()),
              fmt::format(R"({{"error":{{"code":"{}","message":{}}}}})"
                          "\n",
                          Lower(absl::StatusCodeToString(error.code())), QuotedMessage(error)));
}

// How one family of routes reads requests, and writes responses and errors.
struct JsonCodec {
  Status (*read)(const Field&, Message&, const OnUnknownKey&);
  std::string (*write)(const Message&);
  HttpResponse (*refuse)(const Status&);
};

// Turns a URL parameter into JSON: a.b=value becomes {"a":{"b":"value"}}.
std::string AsJson(std::string_view name, std::string_view value) {
  const std::vector<std::string_view> keys = Split(name, '.');
  std::string json;
  for (const std::string_view key : keys) json += fmt::format("{{{}:", JsonString(key));
  return json + JsonString(value) + std::string(keys.size(), '}');
}

class GatewayCall final : public ServerCall {
 public:
  GatewayCall(const JsonCodec& codec, RoutedRequest request, std::shared_ptr<HttpExchange> exchange)
      : ServerCall(request.workers),
        codec_(codec),
        request_(std::move(request)),
        exchange_(std::move(exchange)) {}

 private:
  Status Decode(Message& message) override {
    const std::string body = std::move(request_.http.body);
    if (!Trim(body).empty()) RETURN_IF_ERROR(Merge("body", body, message));
    for (const auto& [name, value] : request_.parameters) {
      if (!IsUtf8(value)) return Invalid("{}: the value is not UTF-8", Quoted(name));
      RETURN_IF_ERROR(Merge("URL", AsJson(name, value), message));
    }
    return Ok();
  }

  Status Merge(std::string source, std::string_view json, Message& message) {
    ASSIGN_OR_RETURN(const auto file, ParseJson(std::move(source), json));
    return codec_.read(Field::DocumentsOf(*file).front(), message,
                       [this](const Field& member, const auto& /*known*/) {
                         if (ignored_.size() < kMaxWarningBytes)
                           ignored_ += (ignored_.empty() ? "" : ", ") + member.path();
                         return Ok();
                       });
  }

  std::string Encode(const Message& message) const override {
    const std::string json = codec_.write(message);
    return method()->streams ? fmt::format("{{\"result\":{}}}\n", json) : json;
  }

  void Write(std::optional<std::string> message, const Status* end) override {
    const bool failed = end != nullptr && !end->ok();
    HttpResponse response = Json(200, std::move(message).value_or(""));
    if (failed && !method()->streams) response = codec_.refuse(*end);
    if (failed && method()->streams) {
      const HttpResponse error = codec_.refuse(*end);
      if (response.body.empty()) response.status = error.status;
      response.body += error.body;
    }
    if (std::exchange(begun_, true))
      return exchange_->Continue(std::move(response.body), end != nullptr);
    if (!ignored_.empty()) {
      std::ranges::replace_if(
          ignored_, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
      response.headers["Warning"] =
          fmt::format(R"(299 berth "unknown keys: {}")", ignored_.substr(0, kMaxWarningBytes));
    }
    end != nullptr ? exchange_->Respond(std::move(response))
                   : exchange_->Begin(std::move(response));
  }

  JsonCodec codec_;
  RoutedRequest request_;
  std::shared_ptr<HttpExchange> exchange_;
  std::string ignored_;
  bool begun_ = false;
};

Route RouteOf(std::string verb, std::string pattern, Method method, const JsonCodec& codec) {
  const auto shared = std::make_shared<const Method>(std::move(method));
  const auto serve = [shared, codec](RoutedRequest request,
                                     std::shared_ptr<HttpExchange> exchange) {
    const Caller caller = request.caller;
    const auto call = std::make_shared<GatewayCall>(codec, std::move(request), std::move(exchange));
    call->Open(*shared, caller);
    call->OnRequestArrived();
    return HttpExchange::Observer{[call] { call->OnWritten(); }, [call] { call->OnOver(); }};
  };
  return {std::move(verb), std::move(pattern),       serve, codec.refuse, shared->streams,
          shared->needs,   shared->max_request_bytes};
}

}  // namespace

Route GatewayRoute(std::string verb, std::string pattern, Method method) {
  const JsonCodec codec{ReadGoJson, ToGoJson, method.streams ? StreamError : UnaryError};
  return RouteOf(std::move(verb), std::move(pattern), std::move(method), codec);
}

Route NativeRoute(std::string pattern, Method method) {
  const auto read = [](const Field& field, Message& message, const OnUnknownKey& /*on_unknown*/) {
    return ReadJson(field, message);
  };
  return RouteOf("POST", std::move(pattern), std::move(method), {read, ToJson, NativeError});
}

}  // namespace berth
