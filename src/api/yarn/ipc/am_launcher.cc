#include "api/yarn/ipc/am_launcher.h"

#include "api/yarn/resource_manager/containers.h"
#include "hadoop/ipc_client.h"

namespace berth::yarn {
namespace {

constexpr Duration kLaunchTimeout = std::chrono::seconds(20);

Status CallStart(const Networks& allowed_networks, const AmLaunch& launch) {
  ASSIGN_OR_RETURN(
      TcpClient connection,
      TcpClient::Connect({launch.node.host(), static_cast<uint16_t>(launch.node.port())},
                         kLaunchTimeout, &allowed_networks));
  wire::StartResponse response;
  RETURN_IF_ERROR(
      hadoop::CallIpc(connection,
                      {.protocol = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB",
                       .method = "startContainers",
                       .request = launch.request.SerializeAsString(),
                       .token = launch.node_token},
                      response));
  if (response.failures().empty()) return Ok();
  return Error(Code::kUnknown, "{}", response.failures(0).exception().message());
}

}  // namespace

void StartMaster(const Dispatcher& dispatcher, const Networks& allowed_networks,
                 const AmLaunch& launch) {
  const Status started =
      Within("cannot start it on " + Format(launch.node), CallStart(allowed_networks, launch));
  // Success is not reported. If the container were marked as started now, a heartbeat that is
  // already on its way and does not list it would make it seem to have vanished.
  if (started.ok()) return;
  dispatcher.Tell([job = launch.job, started](Context& context) {
    const auto found = context.containers.find(job);
    if (found != context.containers.end() && !HasStarted(context, found->second))
      OnAmLaunchFailed(found->second, MessageOf(started));
  });
}

}  // namespace berth::yarn
