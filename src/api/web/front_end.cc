#include "api/web/front_end.h"

#include "api/web/files.h"

namespace berth {
namespace {

constexpr const char* kUi = "/ui/";
constexpr std::string_view kAssets = "/ui/assets/";
// The Content-Security-Policy: no inline code, nothing from other origins, no framing, and no
// strings parsed as HTML.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

HttpResponse ServeFile(std::string_view name) {
  const auto files = WebFiles();
  const auto file = std::ranges::find(files, name, &WebFile::name);
  if (file == files.end()) return {404, "not found\n"};
  return {200,
          std::string(file->bytes),
          std::string(file->content_type),
          {{"Content-Security-Policy", kPolicy},
           {"Cross-Origin-Opener-Policy", "same-origin"},
           {"Cross-Origin-Resource-Policy", "same-origin"},
           {"Referrer-Policy", "same-origin"},
           {"Cache-Control", "no-cache"}}};
}

// The UI is a single-page app, so every path but an asset's gets index.html.
HttpExchange::Observer ServeUi(const RoutedRequest& request,
                               const std::shared_ptr<HttpExchange>& exchange) {
  const std::string_view path = request.http.path;
  exchange->Respond(
      ServeFile(path.starts_with(kAssets) ? path.substr(kAssets.size()) : "index.html"));
  return {};
}

}  // namespace

void AddWebUi(Services& services) {
  Routes& routes = services.routes;
  for (const char* path : {"/", "/ui"}) {
    routes.push_back(PlainRoute(path, Right::kNone, [] {
      return HttpResponse{.status = 302, .headers = {{"Location", kUi}}};
    }));
  }
  routes.push_back(
      {.method = "GET", .pattern = "/ui/...", .serve = ServeUi, .needs = Right::kNone});
  routes.push_back(PlainRoute(fmt::format("{}openapi.json", kNativeRoutes), Right::kNone,
                              [] { return ServeFile("openapi.json"); }));
}

std::string WebUiLink(const Address& http, bool is_secure, std::string_view code) {
  // The code goes in the fragment, which browsers do not send, so it appears in no proxy's log.
  return fmt::format("{}://{}{}{}{}", is_secure ? "https" : "http", http.ToString(), kUi,
                     code.empty() ? "" : "#sign-in=", code);
}

}  // namespace berth
