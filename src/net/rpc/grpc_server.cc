// This uses a completion queue, and not gRPC's callback API. In gRPC 1.51 the threads behind that
// API sleep for 100 ms after each idle second, which would delay the next call to an idle server.
#include "net/rpc/grpc_server.h"

#include <grpc/grpc_security.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "base/limits.h"
#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "net/acceptor.h"
#include "net/rpc/channel.h"
#include "net/rpc/server_call.h"
#include "net/tls/certificates.h"

namespace berth {
namespace {

// How long shutdown waits for replies that are being sent.
constexpr auto kShutdownGrace = std::chrono::milliseconds(50);
// gRPC closes a connection that has had no call for this long, because connections are limited.
constexpr Duration kIdleConnectionTimeout = std::chrono::minutes(5);
// The acceptor's backstop. gRPC closes idle connections gracefully, but does not count one as idle
// while a call waits for a request that never arrives.
constexpr Duration kStuckConnectionTimeout = kIdleConnectionTimeout + std::chrono::minutes(1);
// Well above the longest valid token, so that a longer one gets berth's error and not gRPC's.
constexpr int kMetadataBytes = 128 * kKiB;

// Parses gRPC's name for a peer: "ipv4:10.0.0.1:4242" or "ipv6:%5Bfe80::1%25eth0%5D:4242".
Acceptor::Peer ParsePeer(std::string_view uri) {
  const size_t colon = uri.rfind(':');
  std::string_view host = SplitOnce(uri.substr(0, colon), ':').after.value_or("");
  for (const std::string_view bracket : {"%5B", "["}) {
    if (host.starts_with(bracket)) host.remove_prefix(bracket.size());
  }
  return {Ip::Parse(std::string(host.substr(0, host.find_first_of("%]")))).value_or(Ip()),
          ParseInteger<uint16_t>(uri.substr(colon + 1)).value_or(0)};
}

// What the calls of one server share.
struct Shared {
  void CountOperation(int change) {
    const std::lock_guard lock(mutex);
    operations += change;
    if (operations == 0) idle.notify_all();
  }

  GrpcServer::Settings settings;
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::mutex mutex;
  std::condition_variable idle;
  int64_t operations = 0;  // Started, and not yet returned by the completion queue.
  std::optional<Acceptor> acceptor;
  CallWorkers workers;
};

class GrpcCall final : public ServerCall {
 public:
  // The tag of an operation in the completion queue. It keeps the call alive until the operation
  // completes.
  struct Operation {
    void (*on_done)(GrpcCall& call, bool ok);
    std::shared_ptr<GrpcCall> call;
  };

  explicit GrpcCall(Shared& shared) : ServerCall(shared.workers), shared_(shared) {}
  ~GrpcCall() override {
    if (has_begun_ && connection_ != nullptr) connection_->EndCall();
  }

  static void AcceptNext(Shared& shared) {
    const auto call = std::make_shared<GrpcCall>(shared);
    call->context_.AsyncNotifyWhenDone(call->Begin(call->over_));
    shared.service.RequestCall(&call->context_, &call->stream_, shared.queue.get(),
                               shared.queue.get(), call->Begin(call->accept_));
  }

 private:
  void* Begin(Operation& operation) {
    shared_.CountOperation(1);
    operation.call = std::static_pointer_cast<GrpcCall>(shared_from_this());
    return &operation;
  }

  void OnAccepted(bool ok) {
    if (!ok) {  // Shutdown. gRPC never completes `over_` for a call that did not begin.
      over_.call.reset();
      return shared_.CountOperation(-1);
    }
    AcceptNext(shared_);
    connection_ = shared_.acceptor->Find(ParsePeer(context_.peer()));
    Admit(SteadyNow());
  }

  void Admit(SteadyTime arrival) {
    const auto found = shared_.settings.methods.find(context_.method());
    const bool known = found != shared_.settings.methods.end();
    const Right needs = known ? found->second.needs : Right::kUse;
    const Result<Caller> caller = shared_.settings.admit(Authorization(), needs, arrival);
    if (caller.status().code() == kAuthPending)
      return After(kAuthRetryDelay, [arrival](GrpcCall& call) { call.Admit(arrival); });
    if (!caller.ok()) return Finish(caller.status(), nullptr);
    // Calls without a token count against no user's limit, so their requests get a deadline.
    if (needs == Right::kNone) After(kHandshakeTimeout, &GrpcCall::ExpectRequest);
    if (needs != Right::kNone && connection_ != nullptr) connection_->Authenticate();
    if (known) return Open(found->second, *caller);
    Finish(Error(Code::kUnimplemented, "this server, of version {}, has no method {}", Version(),
                 Quoted(context_.method())),
           nullptr);
  }

  std::string_view Authorization() const {
    const auto header = context_.client_metadata().find("authorization");
    if (header == context_.client_metadata().end()) return "";
    return {header->second.data(), header->second.size()};
  }

  // Runs `task` on a worker after `delay`, unless the call has been destroyed by then.
  void After(Duration delay, std::function<void(GrpcCall&)> task) {
    shared_.workers.low_latency.Post(
        [weak = weak_from_this(), task = std::move(task)] {
          if (const auto call = weak.lock()) task(static_cast<GrpcCall&>(*call));
        },
        delay);
  }

  void ExpectRequest() {
    if (!has_begun_) Finish(Error(Code::kDeadlineExceeded, "the request is missing"), nullptr);
  }

  void OnRead(bool ok) {
    if (!ok) return Finish(method()->duplex ? Ok() : Invalid("the request is missing"), nullptr);
    if (!has_begun_.exchange(true) && connection_ != nullptr) connection_->BeginCall();
    OnRequestArrived();
  }

  Status Decode(Message& request) override {
    if (const size_t max_bytes = method()->needs == Right::kNone ? limits::kPublicRequestBytes
                                                                 : method()->max_request_bytes;
        request_.Length() > max_bytes) {
      return Error(Code::kResourceExhausted, "the request is larger than the limit of {}",
                   FormatBytes(max_bytes));
    }
    if (grpc::SerializationTraits<Message>::Deserialize(&request_, &request).ok()) return Ok();
    return Invalid("the request is not a valid {}; its text must be UTF-8", request.GetTypeName());
  }

  std::string Encode(const Message& message) const override { return message.SerializeAsString(); }

  void Read() override { stream_.Read(&request_, Begin(read_)); }

  void Write(std::optional<std::string> message, const Status* end) override {
    if (!message) return stream_.Finish(ToGrpc(*end), Begin(write_));
    const grpc::Slice slice(*message);
    const grpc::ByteBuffer bytes(&slice, 1);
    if (end == nullptr) return stream_.Write(bytes, Begin(write_));
    stream_.WriteAndFinish(bytes, {}, ToGrpc(*end), Begin(write_));
  }

  Shared& shared_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Operation accept_{[](GrpcCall& call, bool ok) { call.OnAccepted(ok); }};
  Operation read_{[](GrpcCall& call, bool ok) { call.OnRead(ok); }};
  Operation write_{[](GrpcCall& call, bool /*ok*/) { call.OnWritten(); }};
  Operation over_{[](GrpcCall& call, bool /*ok*/) { call.OnOver(); }};
  grpc::ByteBuffer request_;
  std::shared_ptr<ConnectionTable::Entry> connection_;
  std::atomic<bool> has_begun_ = false;  // A whole request has arrived.
};

// TLS credentials on gRPC's C API. The C++ API can either reload one certificate or choose among
// several, but not both.
class ReloadedCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadedCredentials(std::shared_ptr<Certificates> certificates)
      : certificates_(std::move(certificates)) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* const credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // gRPC calls this before each handshake, and never concurrently.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config) {
    auto& own = *static_cast<ReloadedCredentials*>(self);
    const auto current = own.certificates_->current();
    if (std::exchange(own.given_, current) == current)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    std::vector<grpc_ssl_pem_key_cert_pair> pairs;
    pairs.reserve(current->pairs.size());
    for (const KeyPair& pair : current->pairs)
      pairs.push_back({pair.key.c_str(), pair.certificates.c_str()});
    // gRPC requires a CA for client certificates although none is requested, so pass our own chain.
    *config =
        grpc_ssl_server_certificate_config_create(pairs[0].cert_chain, pairs.data(), pairs.size());
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  std::shared_ptr<Certificates> certificates_;
  std::shared_ptr<const Certificates::Current> given_;
};

class Server final : public GrpcServer {
 public:
  Server(Settings settings, Fd listener) {
    shared_.settings = std::move(settings);
    Serve(std::move(listener));
  }

  ~Server() override {
    shared_.acceptor->Close();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    {
      std::unique_lock lock(shared_.mutex);
      shared_.idle.wait(lock, [&] { return shared_.operations == 0; });
    }
    shared_.workers.Stop();
    shared_.queue->Shutdown();
    poller_.join();
  }

  const Address& address() const override { return shared_.settings.listening.address; }

 private:
  void Serve(Fd listener) {
    using Builder = grpc::ServerBuilder;
    PrepareGrpc();
    const ListenerSettings& listening = shared_.settings.listening;
    credentials_ = listening.certificates == nullptr
                       ? grpc::InsecureServerCredentials()
                       : std::make_shared<ReloadedCredentials>(listening.certificates);
    const auto keepalive_ms = static_cast<int>(Millis(shared_.settings.keepalive));
    Builder builder;
    grpc_acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        Builder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterAsyncGenericService(&shared_.service)
        .SetMaxReceiveMessageSize(limits::kRequestBytes)
        .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS,
                            static_cast<int>(Millis(kIdleConnectionTimeout)))
        .AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, kMetadataBytes)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    shared_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    BERTH_CHECK(server_ != nullptr);
    const auto on_accept = [this](int from, int socket) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.listener_fd = from;
      connection.fd = socket;
      grpc_acceptor_->HandleNewConnection(&connection);
    };
    shared_.acceptor.emplace(
        std::move(listener),
        Acceptor::Settings{listening.max_connections, kStuckConnectionTimeout, on_accept});
    poller_ = std::thread([this] { Poll(); });
    GrpcCall::AcceptNext(shared_);
  }

  void Poll() {
    NameThisThread("berth-grpc");
    void* tag = nullptr;
    for (bool ok = false; shared_.queue->Next(&tag, &ok); shared_.CountOperation(-1)) {
      auto& operation = *static_cast<GrpcCall::Operation*>(tag);
      const std::shared_ptr<GrpcCall> call = std::move(operation.call);
      operation.on_done(*call, ok);
    }
  }

  Shared shared_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> grpc_acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::thread poller_;
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::Start(Settings settings) {
  ASSIGN_OR_RETURN(Fd listener, Listen(settings.listening.address));
  return std::make_unique<Server>(std::move(settings), std::move(listener));
}

}  // namespace berth
