// Measures the CPU and memory use of running pods.
#pragma once

#include <map>
#include <set>

#include "agent/kubernetes/client/api_client.h"
#include "berth/agent/agent.pb.h"
#include "compat/kubernetes/documents.pb.h"

namespace berth::kubernetes {

// Polls the metrics server every 10 s. If there is none, it asks each node's kubelet instead.
class UsagePoller {
 public:
  struct Targets {
    std::map<std::pair<std::string, std::string>, agent::RunId> runs;  // By namespace and pod.
    std::set<std::string> nodes;
  };

  // `pod_selector` is a label selector that matches every pod that `list` returns.
  UsagePoller(EventLoop& loop, ApiClient& api, std::string pod_selector,
              std::function<Targets()> list, std::function<void(agent::Measurements)> on_measured);

 private:
  void Begin();
  void AskKubelets();
  void Add(const k8s::documents::ObjectName& pod, int64_t cpu_millis, int64_t memory_bytes);
  void End();

  EventLoop& loop_;
  ApiClient& api_;
  std::string pod_selector_;
  std::function<Targets()> list_;
  std::function<void(agent::Measurements)> on_measured_;

  Targets targets_;
  agent::Measurements measured_;
  bool has_warned_ = false;
  CancelHandle next_;
};

}  // namespace berth::kubernetes
