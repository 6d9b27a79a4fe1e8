#pragma once

#include "agent/kubernetes/api_client.h"
#include "compat/armada/job.pb.h"
#include "compat/kubernetes/objects.pb.h"
#include "pod/pod_spec.h"

namespace berth::kubernetes {

// Makes the services and ingresses of one pod, unless they exist. The pod owns them, so Kubernetes
// deletes them with it.
class Exposer {
 public:
  // `on_done` is called once, unless there is nothing to make, with an error if one is refused.
  Exposer(EventLoop& loop, ApiClient& api, const kube::Pod& pod,
          std::function<void(const Status&)> on_done);

  bool is_done() const {
    return made_ == objects_.k8s_service_size() + objects_.k8s_ingress_size();
  }

  // See v1.Run.
  google::protobuf::Map<int32_t, std::string> Addresses(const std::string& host_ip) const;

 private:
  bool is_at_services() const { return made_ < objects_.k8s_service_size(); }
  void MakeNext();
  void Take(const Result<std::string>& body);

  EventLoop& loop_;
  ApiClient& api_;
  std::string pod_uid_;
  api::Job objects_;
  std::function<void(const Status&)> on_done_;
  int made_ = 0;
  Backoff backoff_;
  Pending next_;
};

}  // namespace berth::kubernetes
