#include "api/yarn/proxy.h"

#include "api/yarn/reports.h"
#include "base/text.h"
#include "net/tcp_client.h"

namespace berth::yarn {
namespace {

constexpr std::string_view kHttp = "http://";
constexpr Duration kPagePatience = std::chrono::seconds(20);
constexpr size_t kPageBytes = 32 * kMiB;

// Whether `text` is printable ASCII, and so safe in a request line or header. Pass ' ' as `least`
// to allow spaces.
bool IsPlain(std::string_view text, char least = '!') {
  return std::ranges::all_of(text, [&](char c) { return c >= least && c <= '~'; });
}

HttpResponse RedirectTo(const std::string& url) {
  return {.status = 302, .headers = {{"Location", url}}};
}

// Uses HTTP/1.0, so that the body is never chunked and simply ends when the connection closes.
Result<HttpResponse> Get(const std::string& url, const std::string& accept,
                         const Networks& admitted) {
  const auto [authority, path] = SplitOnce(std::string_view(url).substr(kHttp.size()), '/');
  ASSIGN_OR_RETURN(
      TcpClient connection,
      TcpClient::Connect(Address::Parse(authority).value_or(Address{std::string(authority), 80}),
                         kPagePatience, &admitted));
  RETURN_IF_ERROR(connection.Write(
      fmt::format("GET /{} HTTP/1.0\r\nHost: {}\r\nAccept: {}\r\n\r\n", path.value_or(""),
                  authority, !accept.empty() && IsPlain(accept, ' ') ? accept : "*/*")));
  ASSIGN_OR_RETURN(const std::string answer, connection.Read(kPageBytes));
  if (answer.size() == kPageBytes) return Invalid("the page is too large");
  const size_t body = answer.find("\r\n\r\n");
  const auto status = body == std::string::npos || body < 12 || !answer.starts_with("HTTP/1.")
                          ? std::nullopt
                          : ParseInteger<int>(std::string_view(answer).substr(9, 3));
  if (status < 200) return Invalid("its answer is not HTTP");
  // The application controls this page, so its scripts must not run with the viewer's credentials
  // for this origin.
  HttpResponse response{.status = *status,
                        .body = answer.substr(body + 4),
                        .headers = {{"Content-Security-Policy", "sandbox allow-scripts"}}};
  for (const std::string_view line : Split(std::string_view(answer).substr(0, body), '\n')) {
    const auto [name, rest] = SplitOnce(line, ':');
    const std::string value(Trim(rest.value_or("")));
    if (!IsPlain(value, ' ')) continue;
    if (Lower(name) == "content-type") response.content_type = value;
    if (Lower(name) == "location") response.headers["Location"] = value;
  }
  return response;
}

}  // namespace

std::variant<HttpResponse, std::string> Track(const Application& application, const Below& below) {
  std::string url = OwnUrlOf(application.current());
  const bool has_pages =
      application.record.state() == wire::RUNNING || application.record.state() == wire::FINISHED;
  if (!has_pages || !IsPlain(url) || !(url.starts_with(kHttp) || url.starts_with("https://")))
    return RedirectTo("/ws/v1/cluster/apps/" + Format(application.id()));
  if (!IsPlain(below.path + below.query)) return HttpResponse{400, "the URL must be ASCII\n"};
  if (!below.path.empty()) url += (url.ends_with('/') ? "" : "/") + below.path;
  if (!below.query.empty()) url += "?" + below.query;
  if (application.has_ended() || !url.starts_with(kHttp)) return RedirectTo(url);
  return url;
}

HttpResponse FetchPage(const std::string& url, const std::string& accept,
                       const Networks& admitted) {
  Result<HttpResponse> page = Get(url, accept, admitted);
  if (page.ok()) return *std::move(page);
  return {502, fmt::format("cannot get {}: {}\n", url, MessageOf(page.status()))};
}

}  // namespace berth::yarn
