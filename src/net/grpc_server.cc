// Built on a completion queue, not on gRPC's callback API: in gRPC 1.51 the threads behind that API
// sleep for 100 ms after each idle second, which an idle server's next caller would feel.
#include "net/grpc_server.h"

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
#include "net/driven_call.h"

namespace berth {
namespace {

// How long replies that are on their way get at shutdown.
constexpr auto kLastReplies = std::chrono::milliseconds(50);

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
    const Result<Caller> caller = known && found->second.is_public ? Caller() : Authenticate();
    if (!caller.ok()) return Finish(caller.status(), nullptr);
    if (known) return Open(found->second, *caller);
    Finish(Error(Code::kUnimplemented, "this server, of version {}, has no method {}", Version(),
                 Quoted(context_.method())),
           nullptr);
  }

  Result<Caller> Authenticate() const {
    const auto header = context_.client_metadata().find("authorization");
    if (header == context_.client_metadata().end()) return shared_.settings.authenticate("");
    return shared_.settings.authenticate({header->second.data(), header->second.size()});
  }

  void OnRead(bool ok) {
    if (ok) return OnRequestArrived();
    Finish(method()->duplex ? Ok() : Invalid("the request is missing"), nullptr);
  }

  Status Decode(Message& request) override {
    if (const size_t most =
            method()->is_public ? limits::kPublicRequestBytes : method()->most_bytes;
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

class Server final : public GrpcServer {
 public:
  explicit Server(Settings settings) { shared_.settings = std::move(settings); }

  ~Server() override {
    if (server_ != nullptr) {
      server_->Shutdown(std::chrono::system_clock::now() + kLastReplies);
      std::unique_lock lock(shared_.mutex);
      shared_.idle.wait(lock, [&] { return shared_.operations == 0; });
    }
    shared_.workers.Stop();
    shared_.queue->Shutdown();
    poller_.join();
  }

  Status Listen() {
    PrepareGrpc();
    const auto keepalive_ms = static_cast<int>(Millis(shared_.settings.keepalive));
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address().ToString(), grpc::InsecureServerCredentials(), &port)
        .RegisterAsyncGenericService(&shared_.service)
        .SetMaxReceiveMessageSize(limits::kRequestBytes)
        // Otherwise two servers would share a port without noticing.
        .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    shared_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    poller_ = std::thread([this] { Poll(); });
    if (server_ == nullptr) {
      return Error(Code::kAlreadyExists, "cannot listen on {}", address().ToString());
    }
    shared_.settings.address.port = static_cast<uint16_t>(port);
    GrpcCall::AcceptNext(shared_);
    return Ok();
  }

  const Address& address() const override { return shared_.settings.address; }

 private:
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
  std::unique_ptr<grpc::Server> server_;
  std::thread poller_;
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::Start(Settings settings) {
  RETURN_IF_ERROR(CheckCanListen(settings.address));
  auto server = std::make_unique<Server>(std::move(settings));
  RETURN_IF_ERROR(server->Listen());
  return server;
}

}  // namespace berth
