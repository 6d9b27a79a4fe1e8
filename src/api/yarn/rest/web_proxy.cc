#include "api/yarn/rest/web_proxy.h"

#include <variant>

#include "api/yarn/permissions.h"
#include "api/yarn/reports.h"
#include "api/yarn/rest/handler.h"
#include "base/os/thread_pool.h"
#include "base/strings.h"
#include "net/tcp/tcp_client.h"

namespace berth::yarn {
namespace {

constexpr std::string_view kHttp = "http://";
constexpr int kProxyThreads = 4;
constexpr Duration kFetchTimeout = std::chrono::seconds(20);
constexpr size_t kMaxPageBytes = 32 * kMiB;

// Whether `text` is printable ASCII, and so safe in a request line or header. Pass ' ' as `least`
// to allow spaces.
bool IsPrintableAscii(std::string_view text, char least = '!') {
  return std::ranges::all_of(text, [&](char c) { return c >= least && c <= '~'; });
}

HttpResponse RedirectTo(const std::string& url) {
  return {.status = 302, .headers = {{"Location", url}}};
}

// Uses HTTP/1.0, so that the body is never chunked and simply ends when the connection closes.
Result<HttpResponse> HttpGet(const std::string& url, const std::string& accept,
                             const Networks& allowed_networks) {
  const auto [authority, path] = SplitOnce(std::string_view(url).substr(kHttp.size()), '/');
  ASSIGN_OR_RETURN(
      TcpClient connection,
      TcpClient::Connect(Address::Parse(authority).value_or(Address{std::string(authority), 80}),
                         kFetchTimeout, &allowed_networks));
  RETURN_IF_ERROR(connection.Write(
      fmt::format("GET /{} HTTP/1.0\r\nHost: {}\r\nAccept: {}\r\n\r\n", path.value_or(""),
                  authority, !accept.empty() && IsPrintableAscii(accept, ' ') ? accept : "*/*")));
  ASSIGN_OR_RETURN(const std::string answer, connection.Read(kMaxPageBytes));
  if (answer.size() == kMaxPageBytes) return Invalid("the page is too large");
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
    if (!IsPrintableAscii(value, ' ')) continue;
    if (Lower(name) == "content-type") response.content_type = value;
    if (Lower(name) == "location") response.headers["Location"] = value;
  }
  return response;
}

// The part of a request that follows the tracking URL: a path such as "ws/v1/mapreduce", and a
// query.
struct ProxiedPath {
  std::string path;
  std::string query;
};

// Returns either the response to send, or the URL to fetch.
// - A running application's page is fetched, because an ApplicationMaster serves its pages only to
//   the proxy's host. An https URL gets a redirect instead.
// - A finished application redirects to the URL that it left, usually its history.
// - Any other application, or one without a usable URL, redirects to its REST report.
std::variant<HttpResponse, std::string> ResolveTrackingUrl(const Application& application,
                                                           const ProxiedPath& proxied) {
  std::string url = OriginalTrackingUrlOf(application.current());
  const bool has_pages =
      application.record.state() == wire::RUNNING || application.record.state() == wire::FINISHED;
  if (!has_pages || !IsPrintableAscii(url) ||
      !(url.starts_with(kHttp) || url.starts_with("https://")))
    return RedirectTo("/ws/v1/cluster/apps/" + Format(application.id()));
  if (!IsPrintableAscii(proxied.path + proxied.query))
    return HttpResponse{400, "the URL must be ASCII\n"};
  if (!proxied.path.empty()) url += (url.ends_with('/') ? "" : "/") + proxied.path;
  if (!proxied.query.empty()) url += "?" + proxied.query;
  if (application.has_ended() || !url.starts_with(kHttp)) return RedirectTo(url);
  return url;
}

// Fetches an http URL from a host within `allowed_networks`. A failure becomes a 502. Blocks.
HttpResponse FetchPage(const std::string& url, const std::string& accept,
                       const Networks& allowed_networks) {
  Result<HttpResponse> page = HttpGet(url, accept, allowed_networks);
  if (page.ok()) return *std::move(page);
  return {502, fmt::format("cannot get {}: {}\n", url, MessageOf(page.status()))};
}

}  // namespace

Route ProxyRoute(const Dispatcher& dispatcher, const Settings& settings) {
  using Target = std::variant<HttpResponse, std::string>;
  // The proxy has its own threads, so that an ApplicationMaster that hangs delays nothing else.
  const auto workers = std::make_shared<ThreadPool>("berth-proxy", kProxyThreads);
  const auto serve = [dispatcher, &settings, workers](
                         const RoutedRequest& request,
                         const std::shared_ptr<HttpExchange>& exchange) {
    const auto [id, path] =
        SplitOnce(std::string_view(request.http.path).substr(std::size("/proxy")), '/');
    dispatcher.Run<Target>(
        [caller = request.caller, id = std::string(id),
         proxied = ProxiedPath{std::string(path.value_or("")), request.http.query}](
            Context& context) -> Result<Target> {
          ASSIGN_OR_RETURN(const Application* application,
                           GetAllowedApplication(context, caller, Verb::kWatch, id));
          return ResolveTrackingUrl(*application, proxied);
        },
        [&settings, &workers = *workers, exchange,
         accept = request.http.Header("accept")](Result<Target> target) {
          if (!target.ok()) return exchange->Respond(JsonErrorResponse(target.status()));
          if (auto* response = std::get_if<HttpResponse>(&*target))
            return exchange->Respond(std::move(*response));
          workers.Post([&settings, exchange, accept, url = std::get<std::string>(*target)] {
            exchange->Respond(FetchPage(url, accept, settings.allowed_networks));
          });
        });
    return HttpExchange::Observer();
  };
  return {.method = "GET",
          .pattern = "/proxy/...",
          .serve = serve,
          .refuse = JsonErrorResponse,
          .needs = Right::kUse};
}

}  // namespace berth::yarn
