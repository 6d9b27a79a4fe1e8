#include "net/rpc/channel.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cstdlib>
#include <mutex>

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "net/tls/authority.h"

namespace berth {

void PrepareGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Debian builds Abseil with deadlock detection on, which is slow.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    if (GetEnv("GRPC_VERBOSITY")) return;
    gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
    google::protobuf::SetLogHandler(nullptr);
  });
}

std::shared_ptr<grpc::Channel> MakeChannel(const ChannelSettings& settings) {
  PrepareGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, MIN_RECONNECT_BACKOFF is the timeout for connecting.
  for (const char* name : {GRPC_ARG_KEEPALIVE_TIME_MS, GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
                           GRPC_ARG_MIN_RECONNECT_BACKOFF_MS})
    arguments.SetInt(name, static_cast<int>(Millis(settings.timeout)));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (settings.is_secure && IsGeneratedAuthority(settings.authority))
    arguments.SetSslTargetNameOverride(kServerName);
  return grpc::CreateCustomChannel(
      settings.address.ToString(),
      settings.is_secure ? grpc::SslCredentials({.pem_root_certs = settings.authority})
                         : grpc::InsecureChannelCredentials(),
      arguments);
}

void AddToken(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

Status FromGrpc(const grpc::Status& status) {
  return {static_cast<Code>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const Status& status) {
  // The message travels in a header, escaped, and clients refuse headers above 8 KiB.
  constexpr size_t kMaxMessageBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          Shorten(MessageOf(status), kMaxMessageBytes)};
}

}  // namespace berth
