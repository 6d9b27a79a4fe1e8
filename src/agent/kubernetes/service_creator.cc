#include "agent/kubernetes/service_creator.h"

#include "agent/kubernetes/manifest.h"

namespace berth::kubernetes {
namespace {

// How often to retry a conflict. An earlier run's object of the same name is deleted only some time
// after its pod.
constexpr int kMaxConflictRetries = 15;

}  // namespace

ServiceCreator::ServiceCreator(EventLoop& loop, ApiClient& api, const kube::Pod& pod,
                               std::function<void(const Status&)> on_done)
    : loop_(loop),
      api_(api),
      pod_uid_(pod.metadata().uid()),
      objects_(ServicesOf(pod)),
      on_done_(std::move(on_done)) {
  const auto own = [&](auto& object) {
    object.mutable_metadata()->set_namespace_(pod.metadata().namespace_());
    meta::OwnerReference& owner = *object.mutable_metadata()->add_ownerreferences();
    owner.set_apiversion("v1");
    owner.set_kind("Pod");
    owner.set_name(pod.metadata().name());
    owner.set_uid(pod_uid_);
  };
  std::ranges::for_each(*objects_.mutable_k8s_service(), own);
  std::ranges::for_each(*objects_.mutable_k8s_ingress(), own);
  if (!is_done()) MakeNext();
}

void ServiceCreator::MakeNext() {
  const auto make = [this](const auto& object, const char* root, const char* version,
                           const char* plural) {
    const std::string all = fmt::format("/{}/{}/namespaces/{}/{}", root, version,
                                        EscapeForUrl(object.metadata().namespace_()), plural);
    next_ = api_.Send(
        {.method = "POST", .target = all, .body = Wrap(object, version)},
        [this, one = all + "/" +
                     EscapeForUrl(object.metadata().name())](const Result<std::string>& body) {
          // The object may exist from an earlier attempt. Check that after a denial too, because
          // the API server reports an exhausted quota before a duplicate name.
          const Code code = body.status().code();
          if (code != Code::kAlreadyExists && code != Code::kPermissionDenied) return Take(body);
          next_ = api_.Send({.target = one}, [this, body](const Result<std::string>& found) {
            Take(found.ok() || IsTransient(found.status()) ? found : body);
          });
        });
  };
  if (is_at_services()) return make(objects_.k8s_service(made_), "api", "v1", "services");
  make(objects_.k8s_ingress(made_ - objects_.k8s_service_size()), "apis", "networking.k8s.io/v1",
       "ingresses");
}

void ServiceCreator::Take(const Result<std::string>& body) {
  const auto accept = [&](auto& object) {
    std::remove_reference_t<decltype(object)> stored;
    RETURN_IF_ERROR(body.ok() ? Unwrap(*body, stored) : body.status());
    if (std::ranges::count(stored.metadata().ownerreferences(), pod_uid_,
                           &meta::OwnerReference::uid) == 0)
      return Error(Code::kAlreadyExists, "{} exists, and is another pod's",
                   stored.metadata().name());
    object = std::move(stored);
    return Ok();
  };
  const Status status =
      is_at_services() ? accept(*objects_.mutable_k8s_service(made_))
                       : accept(*objects_.mutable_k8s_ingress(made_ - objects_.k8s_service_size()));
  if (status.ok()) {
    ++made_;
    return is_done() ? on_done_(status) : MakeNext();
  }
  const bool is_conflict = status.code() == Code::kAlreadyExists || IsOverQuota(status);
  if (!IsTransient(status) && (!is_conflict || backoff_.failures() >= kMaxConflictRetries))
    return on_done_(status);
  next_ = loop_.After(backoff_.Next(), [this] { MakeNext(); });
}

google::protobuf::Map<int32_t, std::string> ServiceCreator::Addresses(
    const std::string& host_ip) const {
  google::protobuf::Map<int32_t, std::string> addresses;
  for (const kube::Service& service : objects_.k8s_service()) {
    for (const kube::ServicePort& port : service.spec().ports()) {
      if (port.nodeport() != 0)
        addresses[port.port()] = fmt::format("{}:{}", host_ip, port.nodeport());
    }
  }
  for (const auto& ingress : objects_.k8s_ingress()) {
    for (const auto& rule : ingress.spec().rules()) {
      for (const auto& path : rule.ingressrulevalue().http().paths())
        addresses[path.backend().service().port().number()] = rule.host();
    }
  }
  return addresses;
}

}  // namespace berth::kubernetes
