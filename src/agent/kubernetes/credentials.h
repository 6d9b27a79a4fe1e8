// How to reach an API server, and as whom.
#pragma once

#include <optional>

#include "net/http_client.h"

namespace berth::kubernetes {

struct ClusterSource {
  // Default: KUBECONFIG; else, in a pod, its service account; else ~/.kube/config.
  std::string kubeconfig;
  std::string context;  // Default: the current one.
};

struct Credentials {
  std::shared_ptr<const HttpRoute> route;
  std::string token;
  SteadyTime renew_at;
  std::string context;  // Empty for a service account.
};

// Reads every file anew, so what has been rotated takes effect. It waits for an exec plugin.
Result<Credentials> LoadCredentials(const ClusterSource& source);

}  // namespace berth::kubernetes
