#include "hadoop/ipc_server.h"

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "hadoop/exceptions.h"
#include "hadoop/sasl.h"

namespace berth::hadoop {
namespace {

using Header = ipc::ResponseHeader;

// The largest frame that is accepted before the client has identified itself.
constexpr size_t kMaxHandshakeFrameBytes = 16 * kKiB;
constexpr size_t kMaxUserBytes = 128;
constexpr const char* kBadRequest = "org.apache.hadoop.ipc.RpcServerException";
constexpr const char* kInvalidToken = "org.apache.hadoop.security.token.SecretManager$InvalidToken";

Header HeaderFor(const ipc::RequestHeader& request) {
  Header header;
  header.set_call_id(static_cast<uint32_t>(request.call_id()));
  header.set_outcome(Header::SUCCESS);
  header.set_version(kIpcVersion);
  header.set_client_id(request.client_id());
  header.set_retry_count(request.retry_count());
  return header;
}

TcpSession::NextIo Success(const Header& header, std::string_view response) {
  return {Frame({header.SerializeAsString(), response}), kLengthBytes};
}

TcpSession::NextIo Failure(Header header, Header::Detail detail, const Status& cause) {
  const bool fatal = detail >= Header::INVALID_RPC_HEADER;
  header.set_outcome(fatal ? Header::FATAL : Header::ERROR);
  header.set_detail(detail);
  header.set_exception_class(JavaClassOf(cause));
  header.set_message(ToValidUtf8(MessageOf(cause)));
  return {Frame({header.SerializeAsString()}), fatal ? 0 : kLengthBytes};
}

// A connection goes through these stages: the greeting, SASL if the client asks for it, the
// connection context, and then any number of calls. Each frame takes two reads: its length and its
// body.
class IpcSession final : public TcpSession {
 public:
  IpcSession(std::shared_ptr<const IpcService> service, Ip peer)
      : service_(std::move(service)), peer_(peer) {
    request_.set_call_id(-1);
  }

  void OnBytes(std::string bytes, Next next) override {
    if (bytes.empty()) return next(Open());
    if (stage_ == Stage::kGreeting) return next(ReadGreeting(bytes));
    if (!std::exchange(has_length_, !has_length_)) return next(ExpectFrame(FrameLength(bytes)));
    std::string_view frame = bytes;
    if (!TakeMessage(frame, request_)) return next(Malformed("the header"));
    if (request_.call_id() == kPingCall) return next({.read_bytes = kLengthBytes});
    if (stage_ == Stage::kSasl && request_.call_id() == kSaslCall) return next(Negotiate(frame));
    if (stage_ == Stage::kContext && request_.call_id() == kContextCall)
      return next(ReadContext(frame));
    if (stage_ != Stage::kCalls || request_.call_id() < 0)
      return next(Malformed("the order of frames"));
    Call(frame, std::move(next));
  }

  bool IsAuthenticated() const override { return stage_ == Stage::kCalls; }

 private:
  enum class Stage { kGreeting, kSasl, kContext, kCalls };

  NextIo Fail(Header::Detail detail, const char* java_class, const Status& cause) const {
    return Failure(HeaderFor(request_), detail, ThrownAs(java_class, cause));
  }

  NextIo Malformed(std::string_view what) const {
    return Fail(Header::INVALID_RPC_HEADER, kBadRequest, Invalid("{} is not valid", what));
  }

  NextIo Open() const {
    if (!service_->admitted.Has(peer_)) {
      return Fail(
          Header::UNAUTHORIZED, kAccessDenied,
          Invalid("{} is not among the hosts of the server's --yarn-allow", peer_.ToString()));
    }
    return {.read_bytes = kGreetingBytes};
  }

  NextIo ReadGreeting(std::string_view greeting) {
    if (greeting.starts_with("GET "))
      return {"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\nThis port is for Hadoop IPC.\n"};
    if (!greeting.starts_with(kMagic) || greeting[kMagic.size()] != kIpcVersion) {
      return Fail(Header::VERSION_MISMATCH, "org.apache.hadoop.ipc.RPC$VersionMismatch",
                  Invalid("this port speaks version {:d} of Hadoop IPC", kIpcVersion));
    }
    if (greeting.back() != kWithSasl && greeting.back() != kWithoutSasl)
      return Malformed("the way to authenticate");
    stage_ = greeting.back() == kWithSasl ? Stage::kSasl : Stage::kContext;
    return {.read_bytes = kLengthBytes};
  }

  NextIo ExpectFrame(size_t length) const {
    const size_t max_bytes =
        stage_ == Stage::kCalls ? limits::kForeignRequestBytes : kMaxHandshakeFrameBytes;
    if (length > 0 && length <= max_bytes) return {.read_bytes = length};
    return Fail(Header::INVALID_RPC_HEADER, kBadRequest,
                Invalid("a frame must have from 1 to {} bytes, not {}", max_bytes, length));
  }

  NextIo Negotiate(std::string_view frame) {
    ipc::Sasl received;
    ipc::Sasl outgoing;
    if (!TakeMessage(frame, received)) return Malformed("the SASL message");
    if (received.state() == ipc::Sasl::NEGOTIATE && nonce_.empty()) {
      nonce_ = RandomHex(20);
      outgoing.set_state(ipc::Sasl::NEGOTIATE);
      ipc::Sasl::Auth& token = *outgoing.add_auths();
      token.set_method("TOKEN");
      token.set_mechanism("DIGEST-MD5");
      token.set_protocol("");
      token.set_server_id("default");
      token.set_challenge(Challenge(nonce_));
      // A client that holds any token at all starts with SASL, even for a protocol that takes none,
      // so SIMPLE is offered too.
      ipc::Sasl::Auth& simple = *outgoing.add_auths();
      simple.set_method("SIMPLE");
      simple.set_mechanism("");
      return Success(HeaderFor(request_), outgoing.SerializeAsString());
    }
    if (received.state() != ipc::Sasl::INITIATE || received.auths_size() != 1 || nonce_.empty())
      return Malformed("the order of SASL messages");
    stage_ = Stage::kContext;
    if (received.auths(0).method() == "SIMPLE") return {.read_bytes = kLengthBytes};
    Result<VerifiedResponse> verified =
        CheckResponse(received.token(), nonce_, service_->token_key);
    if (!verified.ok()) return Fail(Header::UNAUTHORIZED, kInvalidToken, verified.status());
    caller_.identifier = std::move(verified->identifier);
    outgoing.set_state(ipc::Sasl::SUCCESS);
    outgoing.set_token(verified->proof);
    return Success(HeaderFor(request_), outgoing.SerializeAsString());
  }

  NextIo ReadContext(std::string_view frame) {
    ipc::ConnectionContext context;
    if (!TakeMessage(frame, context)) return Malformed("the connection's context");
    if (caller_.identifier.empty()) {
      caller_.user = context.user().effective();
      if (const Status fit = ValidateUser(caller_.user); !fit.ok())
        return Fail(Header::UNAUTHORIZED, kAccessDenied, fit);
    }
    stage_ = Stage::kCalls;
    return {.read_bytes = kLengthBytes};
  }

  void Call(std::string_view frame, Next next) const {
    ipc::MethodHeader method_header;
    if (!TakeMessage(frame, method_header)) return next(Malformed("the name of the method"));
    const auto protocol = service_->protocols.find(method_header.protocol());
    if (protocol == service_->protocols.end()) {
      return next(Fail(Header::NO_SUCH_PROTOCOL, "org.apache.hadoop.ipc.RpcNoSuchProtocolException",
                       Invalid("berth does not serve {}", Quoted(method_header.protocol()))));
    }
    if (protocol->second.needs_token == caller_.identifier.empty()) {
      return next(Fail(Header::UNAUTHORIZED, kAccessDenied,
                       Invalid("{} {}", method_header.protocol(),
                               caller_.identifier.empty() ? "needs a token" : "takes no token")));
    }
    const auto method = protocol->second.methods.find(method_header.method());
    if (method == protocol->second.methods.end()) {
      return next(Fail(Header::NO_SUCH_METHOD, "org.apache.hadoop.ipc.RpcNoSuchMethodException",
                       Invalid("berth does not serve {}", Quoted(method_header.method()))));
    }
    const std::unique_ptr<Message> request(method->second.request_type->New());
    if (!TakeMessage(frame, *request)) {
      return next(Fail(Header::DESERIALIZING_REQUEST, kBadRequest,
                       Invalid("the request of {} is not valid", method_header.method())));
    }
    method->second.serve(caller_, *request,
                         [header = HeaderFor(request_),
                          next = std::move(next)](const Result<std::string>& response) {
                           if (response.ok()) return next(Success(header, *response));
                           if (response.status().code() == Code::kUnavailable) return next({});
                           next(Failure(header, Header::APPLICATION, response.status()));
                         });
  }

  std::shared_ptr<const IpcService> service_;
  Ip peer_;
  Stage stage_ = Stage::kGreeting;
  bool has_length_ = false;
  ipc::RequestHeader request_;
  std::string nonce_;
  IpcCaller caller_;
};

}  // namespace

Status ValidateUser(const std::string& user) {
  const bool fit = !user.empty() && user.size() <= kMaxUserBytes && IsUtf8(user) &&
                   Printable(user) == user && user[0] != '.' && user[0] != '-' &&
                   user.find('/') == std::string::npos;
  return fit ? Ok() : Invalid("{} cannot be the name of a user", Quoted(user));
}

std::unique_ptr<TcpSession> OpenIpc(std::shared_ptr<const IpcService> service, const Ip& peer) {
  return std::make_unique<IpcSession>(std::move(service), peer);
}

Result<std::unique_ptr<TcpServer>> ServeIpc(const Address& address, size_t max_connections,
                                            IpcService service) {
  return TcpServer::Start(
      address, max_connections,
      std::bind_front(OpenIpc, std::make_shared<const IpcService>(std::move(service))));
}

}  // namespace berth::hadoop
