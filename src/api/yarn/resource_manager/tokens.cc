#include "api/yarn/resource_manager/tokens.h"

#include "hadoop/sasl.h"

namespace berth::yarn {
namespace {

constexpr int32_t kKeyId = 1;

}  // namespace

Token AmRmToken(const stored::YarnCluster& cluster, const wire::AttemptId& attempt) {
  wire::MasterIdentifier identifier;
  *identifier.mutable_attempt() = attempt;
  identifier.set_key_id(kKeyId);
  return hadoop::SignToken("YARN_AM_RM_TOKEN", identifier.SerializeAsString(),
                           cluster.master_key());
}

Token NmToken(const stored::YarnCluster& cluster, const Application& application,
              const wire::NodeId& node) {
  wire::NodeIdentifier identifier;
  *identifier.mutable_attempt() = application.current_id();
  *identifier.mutable_node() = node;
  identifier.set_user(application.record.user());
  identifier.set_key_id(kKeyId);
  Token token = hadoop::SignToken("NMToken", identifier.SerializeAsString(), cluster.node_key());
  token.set_service(Format(node));
  return token;
}

Token ContainerToken(const Context& context, const Container& container) {
  const wire::Container& given = container.record.container();
  const wire::Submission& submission = container.application->submission();
  wire::ContainerIdentifier identifier;
  *identifier.mutable_id() = given.id();
  identifier.set_node(Format(given.node()));
  identifier.set_user(container.application->record.user());
  *identifier.mutable_size() = given.size();
  identifier.set_expiry_time(context.now_ms() + Millis(kContainerExpiryInterval));
  identifier.set_key_id(kKeyId);
  identifier.set_cluster_timestamp(context.cluster.timestamp());
  *identifier.mutable_priority() = given.priority();
  identifier.set_creation_time(container.record.creation_time());
  if (submission.has_log_aggregation())
    *identifier.mutable_log_aggregation() = submission.log_aggregation();
  identifier.set_type(container.record.is_master() ? wire::ContainerIdentifier::MASTER
                                                   : wire::ContainerIdentifier::TASK);
  identifier.set_execution_type(kGuaranteed);
  identifier.set_request_id(given.request_id());
  Token token = hadoop::SignToken("ContainerToken", identifier.SerializeAsString(),
                                  context.cluster.container_key());
  token.set_service(identifier.node());
  return token;
}

wire::MasterKey MasterKeyOf(const std::string& secret) {
  wire::MasterKey key;
  key.set_id(kKeyId);
  key.set_secret(secret);
  return key;
}

}  // namespace berth::yarn
