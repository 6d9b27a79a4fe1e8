#pragma once

#include "agent/kubernetes/credentials.h"
#include "agent/output_files.h"

namespace berth::kubernetes {

struct Settings {
  ClusterSource source;
  // What its nodes have in common: the executor, namespaces and what is allowed; the default pool;
  // further labels and taints.
  v1::NodeSpec like;
  std::string node_selector;  // As for kubectl. Empty for all.
  int64_t requests_per_second = 200;
  std::string ingress_suffix = "svc";

  // How long a pod may be without a running container; may fail to pull, or to find a secret; and
  // may outlast its grace period.
  Duration pending_timeout = std::chrono::minutes(15);
  Duration pull_timeout = std::chrono::seconds(90);
  Duration terminating_timeout = std::chrono::minutes(5);

  Path folder;  // The agent's.
  OutputLimits output;
};

}  // namespace berth::kubernetes
