// Where a tracking URL leads.
#pragma once

#include "api/yarn/context.h"
#include "net/http_server.h"

namespace berth::yarn {

// What is below a tracking URL: "ws/v1/mapreduce", with any query.
struct Below {
  std::string path;
  std::string query;
};

// A redirect to the history of an application that has ended, or to its report if it has no pages.
// For one that runs it is the URL to fetch, because a master serves its pages only to this host.
std::variant<HttpResponse, std::string> Track(const Application& application, const Below& below);

// Blocks.
HttpResponse FetchPage(const std::string& url, const std::string& accept, const Networks& admitted);

}  // namespace berth::yarn
