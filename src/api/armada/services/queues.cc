// The calls that create, change, read and cordon queues. All but the cordon calls are served by
// both api.Submit and api.QueueService.
#include "api/armada/common.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "jobfile/armada/armada_queue.h"

namespace berth::armada {
namespace {

constexpr int kMaxQueuesPerBatch = 10'000;

bool IsCordoned(const State& state, const std::string& name) {
  return state.FindCordon(v1::CORDON_KIND_QUEUE, name) != nullptr;
}

// Cordoning a queue that is already cordoned keeps the existing author and reason.
Status SetCordoned(Core& core, const std::string& name, bool cordoned, const std::string& author) {
  if (FindOpenQueue(core.state(), name) == nullptr) return QueueNotFound(Code::kUnknown, name);
  if (IsCordoned(core.state(), name) == cordoned) return Ok();
  v1::CordonRequest request;
  request.set_kind(v1::CORDON_KIND_QUEUE);
  request.set_name(name);
  return cordoned ? core.SetCordon(request, author).status()
                  : core.LiftCordon(request, author).status();
}

// Creates the queue if it is missing. Settings that Armada's queues do not have keep their values.
Result<Empty> Update(Core& core, const api::Queue& queue, const std::string& author) {
  const Queue* old = FindOpenQueue(core.state(), queue.name());
  ASSIGN_OR_RETURN(v1::Queue settings,
                   FromArmadaQueue(queue, old != nullptr ? *old->settings : v1::Queue()));
  RETURN_IF_ERROR(core.PutQueue(std::move(settings), author));
  return ToEmptyResult(SetCordoned(core, queue.name(), queue.cordoned(), author));
}

Result<Empty> Create(Core& core, api::Queue queue, const std::string& author) {
  if (queue.user_owners().empty()) queue.add_user_owners(author);
  return Update(core, queue, author);
}

// Returns a handler that applies `put` to each queue of a list, and reports the ones that failed.
template <class Response, class Put>
auto BatchHandler(Put put) {
  return
      [put](Core& core, const api::QueueList& list, const std::string& author) -> Result<Response> {
        if (list.queues_size() > kMaxQueuesPerBatch)
          return Invalid("queues: there are more than the limit of {}", kMaxQueuesPerBatch);
        Response response;
        for (const api::Queue& queue : list.queues()) {
          const Status status = put(core, queue, author).status();
          if (status.ok()) continue;
          auto& failed = *response.add_failed_queues();
          *failed.mutable_queue() = queue;
          failed.set_error(ToValidUtf8(MessageOf(status)));
        }
        return response;
      };
}

Result<Empty> Delete(Core& core, const api::QueueDeleteRequest& request,
                     const std::string& author) {
  if (FindOpenQueue(core.state(), request.name()) == nullptr) return Empty();
  return ToEmptyResult(core.DeleteQueue(request.name(), author, IfBusy::kClose));
}

Result<api::Queue> Get(const State& state, const std::string& name) {
  const Queue* queue = FindOpenQueue(state, name);
  if (queue == nullptr) return QueueNotFound(Code::kNotFound, name);
  return ToArmadaQueue(*queue->settings, IsCordoned(state, name));
}

// Streams the queues that were open when the call began, and then an end marker.
class QueueSource final : public Source<api::StreamingQueueMessage> {
 public:
  QueueSource(const State& state, uint32_t most) {
    state.queues.ForEach([&](const Queue& queue) {
      if (!queue.settings->closed() && (most == 0 || queues_.size() < most))
        queues_.emplace_back(queue.settings, IsCordoned(state, queue.name()));
    });
  }

  Result<PullResult> Next(api::StreamingQueueMessage& response) override {
    if (sent_ == queues_.size()) {
      response.mutable_end();
      return PullResult::kLastMessage;
    }
    const auto& [queue, cordoned] = queues_[sent_++];
    *response.mutable_queue() = ToArmadaQueue(*queue, cordoned);
    return PullResult::kMessage;
  }

 private:
  std::vector<std::pair<std::shared_ptr<const v1::Queue>, bool>> queues_;
  size_t sent_ = 0;
};

OpenedSource<api::StreamingQueueMessage> List(Server& server, const Caller& /*caller*/,
                                              const api::StreamingQueueGetRequest& request,
                                              const Waker& /*wake*/) {
  return std::make_unique<QueueSource>(server.feed().view()->state, request.num());
}

auto CordonHandler(bool cordoned) {
  return [cordoned](Core& core, const auto& request, const std::string& author) {
    return ToEmptyResult(SetCordoned(core, request.name(), cordoned, author));
  };
}

}  // namespace

void AddQueues(Server& server, Services& services) {
  for (const char* name : {"api.Submit", "api.QueueService"}) {
    Service service(server, services, name);
    service.Command<api::Queue, Empty>("CreateQueue", Create);
    service.Command<api::Queue, Empty>("UpdateQueue", Update);
    service.Command<api::QueueList, api::BatchQueueCreateResponse>(
        "CreateQueues", BatchHandler<api::BatchQueueCreateResponse>(Create));
    service.Command<api::QueueList, api::BatchQueueUpdateResponse>(
        "UpdateQueues", BatchHandler<api::BatchQueueUpdateResponse>(Update));
    service.Command<api::QueueDeleteRequest, Empty>("DeleteQueue", Delete);
    service.Query<api::QueueGetRequest, api::Queue>("GetQueue", [&](const auto& request) {
      return Get(server.feed().view()->state, request.name());
    });
    service.Stream("GetQueues", List);
    service.Allow(Right::kCreateQueue,
                  {"CreateQueue", "UpdateQueue", "CreateQueues", "UpdateQueues"});
    service.Allow(Right::kDeleteQueue, {"DeleteQueue"});
    service.Allow(Right::kUse, {"GetQueue", "GetQueues"});
  }
  Service service(server, services, "api.QueueService");
  service.Command<api::QueueCordonRequest, Empty>("CordonQueue", CordonHandler(true),
                                                  OnFullDisk::kUseReserve);
  service.Command<api::QueueUncordonRequest, Empty>("UncordonQueue", CordonHandler(false));
  service.Allow(Right::kCordonQueue, {"CordonQueue", "UncordonQueue"});
}

}  // namespace berth::armada
