// Creates the services and ingresses that belong to a job's pod.
#pragma once

#include "agent/kubernetes/client/api_client.h"
#include "compat/armada/job.pb.h"
#include "compat/kubernetes/objects.pb.h"
#include "pod/pod_spec.h"

namespace berth::kubernetes {

// Creates them one after another, and accepts those that already exist and are this pod's. Each
// names the pod as its owner, so Kubernetes deletes them with it.
class ServiceCreator {
 public:
  // Calls `on_done` once: when all exist, or with an error when one is refused. If there is nothing
  // to create, it is never called, and is_done() is true at once.
  ServiceCreator(EventLoop& loop, ApiClient& api, const kube::Pod& pod,
                 std::function<void(const Status&)> on_done);

  bool is_done() const {
    return made_ == objects_.k8s_service_size() + objects_.k8s_ingress_size();
  }

  // The address of each exposed port. See v1.Run.addresses.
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
  CancelHandle next_;
};

}  // namespace berth::kubernetes
