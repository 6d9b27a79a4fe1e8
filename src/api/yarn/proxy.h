// The web application proxy, which serves each application's tracking URL, /proxy/APPLICATION_ID/.
#pragma once

#include "api/yarn/context.h"
#include "net/http_server.h"

namespace berth::yarn {

// The part of a request that follows the tracking URL: a path such as "ws/v1/mapreduce", and a
// query.
struct Below {
  std::string path;
  std::string query;
};

// Returns either the response to send, or the URL to fetch.
// - A running application's page is fetched, because an ApplicationMaster serves its pages only to
//   the proxy's host. An https URL gets a redirect instead.
// - A finished application redirects to the URL that it left, usually its history.
// - Any other application, or one without a usable URL, redirects to its REST report.
std::variant<HttpResponse, std::string> Track(const Application& application, const Below& below);

// Fetches an http URL from a host within `allowed_networks`. A failure becomes a 502. Blocks.
HttpResponse FetchPage(const std::string& url, const std::string& accept, const Networks& admitted);

}  // namespace berth::yarn
