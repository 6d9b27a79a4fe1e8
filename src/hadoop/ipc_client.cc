#include "hadoop/ipc_client.h"

#include "base/digest.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "hadoop/sasl.h"

namespace berth::hadoop {
namespace {

constexpr int kProtobufKind = 2;
constexpr Duration kNameNodeTimeout = std::chrono::seconds(3);

std::string RequestHeaderOf(int32_t call_id, const std::string& client_id) {
  ipc::RequestHeader header;
  header.set_kind(kProtobufKind);
  header.set_operation(0);
  header.set_call_id(call_id);
  header.set_client_id(client_id);
  return header.SerializeAsString();
}

Status Receive(TcpClient& connection, google::protobuf::Message& response) {
  ASSIGN_OR_RETURN(const std::string length, connection.Read(kLengthBytes));
  if (length.size() < kLengthBytes) return Error(Code::kUnavailable, "it closed the connection");
  const Status malformed = Invalid("its answer is not Hadoop IPC");
  if (FrameLength(length) > limits::kForeignRequestBytes) return malformed;
  ASSIGN_OR_RETURN(const std::string bytes, connection.Read(FrameLength(length)));
  std::string_view frame = bytes;
  ipc::ResponseHeader header;
  if (!TakeMessage(frame, header)) return malformed;
  if (header.outcome() == ipc::ResponseHeader::SUCCESS)
    return TakeMessage(frame, response) ? Ok() : malformed;
  // A stack trace follows the first line.
  return Error(Code::kUnknown, "{}",
               ToValidUtf8(fmt::format("{}: {}", header.exception_class(),
                                       SplitOnce(header.message(), '\n').before)));
}

Status Authenticate(TcpClient& connection, const ipc::Token& token) {
  const auto exchange = [&](const ipc::Sasl& outgoing, ipc::Sasl& received) {
    RETURN_IF_ERROR(
        connection.Write(Frame({RequestHeaderOf(kSaslCall, ""), outgoing.SerializeAsString()})));
    return Receive(connection, received);
  };
  ipc::Sasl outgoing;
  ipc::Sasl received;
  outgoing.set_state(ipc::Sasl::NEGOTIATE);
  RETURN_IF_ERROR(exchange(outgoing, received));
  const auto offer = std::ranges::find(received.auths(), "TOKEN", &ipc::Sasl::Auth::method);
  if (offer == received.auths().end()) return Invalid("it takes no tokens");
  ASSIGN_OR_RETURN(const ChallengeResponse answer,
                   AnswerChallenge(offer->challenge(), token, RandomHex(20)));
  outgoing.set_state(ipc::Sasl::INITIATE);
  outgoing.set_token(answer.response);
  (*outgoing.add_auths() = *offer).clear_challenge();
  RETURN_IF_ERROR(exchange(outgoing, received));
  if (received.state() == ipc::Sasl::SUCCESS && SecretsEqual(received.token(), answer.proof))
    return Ok();
  return Error(Code::kUnauthenticated, "it does not know the key of the token");
}

}  // namespace

Status CallIpc(TcpClient& connection, const IpcCall& call, google::protobuf::Message& response) {
  RETURN_IF_ERROR(connection.Write(
      fmt::format("{}{}{}{}", kMagic, kIpcVersion, '\0', call.token ? kWithSasl : kWithoutSasl)));
  if (call.token) RETURN_IF_ERROR(Authenticate(connection, *call.token));
  ipc::ConnectionContext context;
  context.set_protocol(call.protocol);
  if (!call.token) context.mutable_user()->set_effective(call.user);
  ipc::MethodHeader method_header;
  method_header.set_method(call.method);
  method_header.set_protocol(call.protocol);
  method_header.set_protocol_version(1);
  const std::string client_id = RandomHex(8);
  RETURN_IF_ERROR(connection.Write(
      Frame({RequestHeaderOf(kContextCall, client_id), context.SerializeAsString()}) +
      Frame({RequestHeaderOf(0, client_id), method_header.SerializeAsString(), call.request})));
  return Receive(connection, response);
}

Status CheckNameNode(const Address& address) {
  ASSIGN_OR_RETURN(TcpClient connection, TcpClient::Connect(address, kNameNodeTimeout));
  ipc::SafeModeRequest request;
  request.set_action(ipc::SafeModeRequest::GET);
  ipc::SafeModeResponse response;
  RETURN_IF_ERROR(CallIpc(connection,
                          {.protocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol",
                           .method = "setSafeMode",
                           .request = request.SerializeAsString(),
                           .user = UserName()},
                          response));
  return response.is_on() ? Error(Code::kUnavailable, "it is in safe mode") : Ok();
}

}  // namespace berth::hadoop
