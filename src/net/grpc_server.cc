// Built on a completion queue, not on gRPC's callback API: in gRPC 1.51 the threads behind that API
// sleep for 100 ms after each idle second, which an idle server's next caller would feel.
#include "net/grpc_server.h"

#include <grpc/grpc_security.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <mutex>
#include <thread>

#include "base/limits.h"
#include "base/quantity.h"
#include "base/system.h"
#include "base/text.h"
#include "net/channel.h"
#include "net/doorway.h"
#include "net/driven_call.h"
#include "net/tls.h"

namespace berth {
namespace {

// How long replies that are on their way get at shutdown.
constexpr auto kLastReplies = std::chrono::milliseconds(50);
// A connection without a call holds one of the few places for nothing.
constexpr int kIdleConnectionMs = 300'000;
constexpr int kHandshakeMs = 20'000;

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
  int64_t operations = 0;  // Those that the queue has yet to return.
  CallWorkers workers;
};

class GrpcCall final : public DrivenCall {
 public:
  // What the queue returns. It keeps its call alive until then.
  struct Operation {
    void (*on_done)(GrpcCall& call, bool ok);
    std::shared_ptr<GrpcCall> call;
  };

  explicit GrpcCall(Shared& shared) : DrivenCall(shared.workers), shared_(shared) {}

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
    if (!ok) {  // The server is shutting down, and a call that never began is never reported over.
      over_.call.reset();
      return shared_.CountOperation(-1);
    }
    AcceptNext(shared_);
    const auto found = shared_.settings.methods.find(context_.method());
    const bool known = found != shared_.settings.methods.end();
    const Result<Caller> caller = Admit(known ? found->second.needs : Right::kUse);
    if (!caller.ok()) return Finish(caller.status(), nullptr);
    if (known) return Open(found->second, *caller);
    Finish(Error(Code::kUnimplemented, "this server, of version {}, has no method {}", Version(),
                 Quoted(context_.method())),
           nullptr);
  }

  Result<Caller> Admit(Right needs) const {
    const auto header = context_.client_metadata().find("authorization");
    if (header == context_.client_metadata().end()) return shared_.settings.admit("", needs);
    return shared_.settings.admit({header->second.data(), header->second.size()}, needs);
  }

  void OnRead(bool ok) {
    if (ok) return OnRequestArrived();
    Finish(method()->duplex ? Ok() : Invalid("the request is missing"), nullptr);
  }

  Status Decode(Message& request) override {
    if (const size_t most =
            method()->needs == Right::kNone ? limits::kPublicRequestBytes : method()->most_bytes;
        request_.Length() > most) {
      return Error(Code::kResourceExhausted, "the request is larger than the limit of {}",
                   FormatBytes(most));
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
};

// gRPC's C++ API can either reload one pair or choose among several, but not both.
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

  // Before each handshake, one call at a time.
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
    // gRPC insists on authorities for clients, although none is asked for a certificate.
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
    doorway_.reset();
    server_->Shutdown(std::chrono::system_clock::now() + kLastReplies);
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
    const Listening& listening = shared_.settings.listening;
    credentials_ = listening.certificates == nullptr
                       ? grpc::InsecureServerCredentials()
                       : std::make_shared<ReloadedCredentials>(listening.certificates);
    const auto keepalive_ms = static_cast<int>(Millis(shared_.settings.keepalive));
    Builder builder;
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        Builder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterAsyncGenericService(&shared_.service)
        .SetMaxReceiveMessageSize(limits::kRequestBytes)
        .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs)
        .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMs)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    shared_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    BERTH_CHECK(server_ != nullptr);
    poller_ = std::thread([this] { Poll(); });
    GrpcCall::AcceptNext(shared_);
    doorway_.emplace(std::move(listener), listening.most_connections, [this](int from, int socket) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
      connection.listener_fd = from;
      connection.fd = socket;
      acceptor_->HandleNewConnection(&connection);
    });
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
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::thread poller_;
  std::optional<Doorway> doorway_;
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::Start(Settings settings) {
  ASSIGN_OR_RETURN(Fd listener, Listen(settings.listening.address));
  return std::make_unique<Server>(std::move(settings), std::move(listener));
}

}  // namespace berth
