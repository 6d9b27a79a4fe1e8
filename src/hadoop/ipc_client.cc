#include "hadoop/ipc_client.h"

#include "base/digest.h"
#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "hadoop/sasl.h"

namespace berth::hadoop {
namespace {

constexpr int kProtobufKind = 2;
constexpr Duration kNameNodePatience = std::chrono::seconds(3);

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
  const Status foreign = Invalid("its answer is not Hadoop IPC");
  if (FrameLength(length) > limits::kForeignRequestBytes) return foreign;
  ASSIGN_OR_RETURN(const std::string bytes, connection.Read(FrameLength(length)));
  std::string_view frame = bytes;
  ipc::ResponseHeader header;
  if (!TakeMessage(frame, header)) return foreign;
  if (header.outcome() == ipc::ResponseHeader::SUCCESS)
    return TakeMessage(frame, response) ? Ok() : foreign;
  // A stack trace follows the first line.
  return Error(Code::kUnknown, "{}",
               ToValidUtf8(fmt::format("{}: {}", header.exception_class(),
                                       SplitOnce(header.message(), '\n').before)));
}

Status Authenticate(TcpClient& connection, const ipc::Token& token) {
  const auto exchange = [&](const ipc::Sasl& said, ipc::Sasl& heard) {
    RETURN_IF_ERROR(
        connection.Write(Frame({RequestHeaderOf(kSaslCall, ""), said.SerializeAsString()})));
    return Receive(connection, heard);
  };
  ipc::Sasl said;
  ipc::Sasl heard;
  said.set_state(ipc::Sasl::NEGOTIATE);
  RETURN_IF_ERROR(exchange(said, heard));
  const auto offer = std::ranges::find(heard.auths(), "TOKEN", &ipc::Sasl::Auth::method);
  if (offer == heard.auths().end()) return Invalid("it takes no tokens");
  ASSIGN_OR_RETURN(const Answer answer, AnswerChallenge(offer->challenge(), token, RandomHex(20)));
  said.set_state(ipc::Sasl::INITIATE);
  said.set_token(answer.response);
  (*said.add_auths() = *offer).clear_challenge();
  RETURN_IF_ERROR(exchange(said, heard));
  if (heard.state() == ipc::Sasl::SUCCESS && SecretsEqual(heard.token(), answer.proof)) return Ok();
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
  ipc::MethodHeader named;
  named.set_method(call.method);
  named.set_protocol(call.protocol);
  named.set_protocol_version(1);
  const std::string client_id = RandomHex(8);
  RETURN_IF_ERROR(connection.Write(
      Frame({RequestHeaderOf(kContextCall, client_id), context.SerializeAsString()}) +
      Frame({RequestHeaderOf(0, client_id), named.SerializeAsString(), call.request})));
  return Receive(connection, response);
}

Status CheckNameNode(const Address& address) {
  ASSIGN_OR_RETURN(TcpClient connection, TcpClient::Connect(address, kNameNodePatience));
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
