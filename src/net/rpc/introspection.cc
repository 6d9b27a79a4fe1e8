#include "net/rpc/introspection.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "base/strings.h"
#include "compat/grpc/health.pb.h"
#include "compat/grpc/reflection.pb.h"

namespace berth {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;
using Services = std::set<std::string>;

bool Serves(const Services& services, const HealthCheckRequest& request) {
  return request.service().empty() || services.contains(request.service());
}

// The stream of Health.Watch. The status never changes while the server answers, so it sends one
// message and stays open.
class HealthSource final : public Source<HealthCheckResponse> {
 public:
  explicit HealthSource(bool known) : known_(known) {}

  Result<PullResult> Next(HealthCheckResponse& response) override {
    response.set_status(known_ ? HealthCheckResponse::SERVING
                               : HealthCheckResponse::SERVICE_UNKNOWN);
    return std::exchange(sent_, true) ? PullResult::kNothingYet : PullResult::kMessage;
  }

 private:
  bool known_;
  bool sent_ = false;
};

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& seen,
                    ServerReflectionResponse& response) {
  if (!seen.insert(&file).second) return;
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i)
    AddWithImports(*file.dependency(i), seen, response);
}

const FileDescriptor* FindFile(const DescriptorPool& pool, const ServerReflectionRequest& request) {
  if (request.has_file_by_filename()) return pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol())
    return pool.FindFileContainingSymbol(request.file_containing_symbol());
  const auto& wanted = request.file_containing_extension();
  const auto* type = pool.FindMessageTypeByName(wanted.containing_type());
  const auto* extension =
      type != nullptr ? pool.FindExtensionByNumber(type, wanted.extension_number()) : nullptr;
  return extension != nullptr ? extension->file() : nullptr;
}

ServerReflectionResponse Reflect(const Services& services, const ServerReflectionRequest& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const std::string& name : services)
      response.mutable_list_services_response()->add_service()->set_name(name);
  } else if (const auto* type =
                 pool.FindMessageTypeByName(request.all_extension_numbers_of_type())) {
    std::vector<const google::protobuf::FieldDescriptor*> extensions;
    pool.FindAllExtensions(type, &extensions);
    auto& numbers = *response.mutable_all_extension_numbers_response();
    numbers.set_base_type_name(type->full_name());
    for (const auto* extension : extensions) numbers.add_extension_number(extension->number());
  } else if (const FileDescriptor* file = FindFile(pool, request)) {
    std::set<const FileDescriptor*> seen;
    AddWithImports(*file, seen, response);
  } else {
    response.mutable_error_response()->set_error_code(static_cast<int>(Code::kNotFound));
    response.mutable_error_response()->set_error_message("the server does not know it");
  }
  return response;
}

class ReflectionHandler final : public Handler {
 public:
  ReflectionHandler(const Services& services, std::shared_ptr<Call> call)
      : services_(services), call_(std::move(call)) {}

  void OnRequest(Message& request) override {
    call_->Send(Reflect(services_, static_cast<ServerReflectionRequest&>(request)));
  }

 private:
  const Services& services_;
  std::shared_ptr<Call> call_;
};

}  // namespace

void AddIntrospection(Methods& methods) {
  Services services = {"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection"};
  for (const auto& [path, method] : methods) services.emplace(Split(path, '/').at(1));

  Method check = UnaryMethod<HealthCheckRequest, HealthCheckResponse>(
      [services](const Caller& /*caller*/, const HealthCheckRequest& request,
                 const Reply<HealthCheckResponse>& reply) {
        if (!Serves(services, request))
          return reply(Error(Code::kNotFound, "there is no service {}", Quoted(request.service())));
        HealthCheckResponse response;
        response.set_status(HealthCheckResponse::SERVING);
        reply(response);
      });
  Method watch = StreamMethod<HealthCheckRequest, HealthCheckResponse>(
      [services](const Caller& /*caller*/, const HealthCheckRequest& request,
                 const Waker& /*wake*/) {
        return std::make_unique<HealthSource>(Serves(services, request));
      });
  check.low_latency = watch.low_latency = true;
  check.needs = watch.needs = Right::kNone;
  methods["/grpc.health.v1.Health/Check"] = std::move(check);
  methods["/grpc.health.v1.Health/Watch"] = std::move(watch);

  for (const char* version : {"v1", "v1alpha"}) {
    methods[fmt::format("/grpc.reflection.{}.ServerReflection/ServerReflectionInfo", version)] = {
        .request_type = &ServerReflectionRequest::default_instance(),
        .duplex = true,
        .lockstep = true,
        .needs = Right::kUse,
        .open = [services](const Caller& /*caller*/, std::shared_ptr<Call> call) {
          return std::make_unique<ReflectionHandler>(services, std::move(call));
        }};
  }
}

}  // namespace berth
