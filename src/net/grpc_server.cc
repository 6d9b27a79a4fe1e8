// Built on a completion queue, not on gRPC's callback API: in gRPC 1.51 the threads behind that API
// sleep for 100 ms after each idle second, which an idle server's next caller would feel.
#include "net/grpc_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>
#include <mutex>
#include <thread>

#include "base/limits.h"
#include "base/system.h"
#include "base/text.h"
#include "base/workers.h"
#include "net/channel.h"

namespace berth {
namespace {

using Codec = grpc::SerializationTraits<Message>;

constexpr int kWorkers = 4;
constexpr int kPromptWorkers = 2;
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
  Workers workers{"berth-query", kWorkers};
  Workers prompt_workers{"berth-api", kPromptWorkers};
};

grpc::ByteBuffer Encode(const Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  BERTH_CHECK(Codec::Serialize(message, &bytes, &owned).ok());
  return bytes;
}

class GrpcCall final : public Call, public std::enable_shared_from_this<GrpcCall> {
 public:
  // What the queue returns. It keeps its call alive until then.
  struct Operation {
    void (GrpcCall::*on_done)(bool ok);
    std::shared_ptr<GrpcCall> call;
  };

  explicit GrpcCall(Shared& shared) : shared_(shared) {}

  static void AcceptNext(Shared& shared) {
    const auto call = std::make_shared<GrpcCall>(shared);
    call->context_.AsyncNotifyWhenDone(call->Begin(call->over_));
    shared.service.RequestCall(&call->context_, &call->stream_, shared.queue.get(),
                               shared.queue.get(), call->Begin(call->accept_));
  }

  void Send(const Message& message) override {
    const grpc::ByteBuffer bytes = Encode(message);
    const std::lock_guard lock(mutex_);
    if (is_over_ || status_) return;
    outbox_.push_back(bytes);
    wants_ready_ = wants_ready_ || !method_->duplex;
    WriteNext();
  }

  void Finish(const Status& status, const Message* last) override {
    const grpc::ByteBuffer bytes = last != nullptr ? Encode(*last) : grpc::ByteBuffer();
    const std::lock_guard lock(mutex_);
    if (is_over_ || status_) return;
    if (last != nullptr) outbox_.push_back(bytes);
    status_ = ToGrpc(status);
    WriteNext();
  }

  void Wake(Duration delay) override {
    const std::lock_guard lock(mutex_);
    if (is_over_) return;
    if (delay == Duration(0)) {
      wants_ready_ = true;
      return Schedule();
    }
    // One timer is enough: whoever is woken early asks again.
    const SteadyTime due = SteadyNow() + delay;
    if (timer_ > SteadyNow() && timer_ <= due) return;
    timer_ = due;
    shared_.prompt_workers.Post(
        [weak = weak_from_this()] {
          if (const auto call = weak.lock()) call->Wake({});
        },
        delay);
  }

 private:
  void* Begin(Operation& operation) {
    shared_.CountOperation(1);
    operation.call = shared_from_this();
    return &operation;
  }

  void OnAccepted(bool ok) {
    if (!ok) {  // The server is shutting down, and a call that never began is never reported over.
      over_.call.reset();
      return shared_.CountOperation(-1);
    }
    AcceptNext(shared_);
    const auto header = context_.client_metadata().find("authorization");
    Result<Caller> caller = shared_.settings.authenticate(
        header == context_.client_metadata().end()
            ? std::string_view()
            : std::string_view(header->second.data(), header->second.size()));
    if (!caller.ok()) return Finish(caller.status(), nullptr);
    const auto method = shared_.settings.methods.find(context_.method());
    if (method == shared_.settings.methods.end()) {
      return Finish(Error(Code::kUnimplemented, "this server, of version {}, has no method {}",
                          Version(), Quoted(context_.method())),
                    nullptr);
    }
    const std::lock_guard lock(mutex_);
    if (is_over_) return;
    method_ = &method->second;
    handler_ = method_->open(*caller, shared_from_this());
    stream_.Read(&request_, Begin(read_));
  }

  void OnRead(bool ok) {
    if (!ok) return Finish(method_->duplex ? Ok() : Invalid("the request is missing"), nullptr);
    std::unique_lock lock(mutex_);
    if (is_over_) return;
    has_request_ = true;
    if (!method_->duplex) return Schedule();
    if (std::exchange(scheduled_, true)) return;
    lock.unlock();
    RunHandler();
  }

  void OnWritten(bool /*ok*/) {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    WriteNext();
    Schedule();
  }

  void OnOver(bool /*ok*/) {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
    outbox_.clear();
    Schedule();
  }

  // The next three need `mutex_`.
  void WriteNext() {
    if (writing_ || is_over_ || finish_sent_ || (outbox_.empty() && !status_)) return;
    writing_ = true;
    finish_sent_ = status_ && outbox_.size() <= 1;
    if (!finish_sent_) {
      stream_.Write(outbox_.front(), Begin(write_));
    } else if (outbox_.empty()) {
      stream_.Finish(*status_, Begin(write_));
    } else {
      stream_.WriteAndFinish(outbox_.front(), {}, *status_, Begin(write_));
    }
    if (!outbox_.empty()) outbox_.pop_front();
  }

  bool IsReady() const { return wants_ready_ && !writing_ && !status_; }

  void Schedule() {
    if (scheduled_ || handler_ == nullptr || !(is_over_ || has_request_ || IsReady())) return;
    scheduled_ = true;
    (method_->prompt || method_->duplex ? shared_.prompt_workers : shared_.workers)
        .Post([call = shared_from_this()] { call->RunHandler(); });
  }

  // One step at a time, so that calls take turns on the workers.
  void RunHandler() {
    std::unique_lock lock(mutex_);
    if (is_over_) {
      const std::unique_ptr<Handler> handler = std::move(handler_);
      return lock.unlock();
    }
    const bool has_request = std::exchange(has_request_, false);
    if (!has_request) wants_ready_ = false;
    lock.unlock();
    if (has_request) {
      Deliver();
    } else {
      handler_->OnReady();
    }
    lock.lock();
    if (has_request && method_->duplex && !is_over_ && !status_) {
      stream_.Read(&request_, Begin(read_));
    }
    scheduled_ = false;
    Schedule();
  }

  void Deliver() {
    const std::unique_ptr<Message> request(method_->request_type->New());
    if (Codec::Deserialize(&request_, request.get()).ok()) return handler_->OnRequest(*request);
    Finish(Invalid("the request is not a valid {}; its text must be UTF-8", request->GetTypeName()),
           nullptr);
  }

  Shared& shared_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Operation accept_{&GrpcCall::OnAccepted};
  Operation read_{&GrpcCall::OnRead};
  Operation write_{&GrpcCall::OnWritten};
  Operation over_{&GrpcCall::OnOver};
  const Method* method_ = nullptr;
  grpc::ByteBuffer request_;

  std::mutex mutex_;
  std::unique_ptr<Handler> handler_;  // Used without the lock by whoever set `scheduled_`.
  std::deque<grpc::ByteBuffer> outbox_;
  std::optional<grpc::Status> status_;
  SteadyTime timer_;
  bool scheduled_ = false;
  bool has_request_ = false;
  bool wants_ready_ = false;
  bool writing_ = false;
  bool finish_sent_ = false;
  bool is_over_ = false;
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
    shared_.prompt_workers.Stop();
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
      ((*call).*operation.on_done)(ok);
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
