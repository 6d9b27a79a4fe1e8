#include "api/native/methods.h"

#include <unistd.h>

#include "api/native/calls.h"
#include "base/system.h"
#include "views/job_list.h"
#include "views/report.h"

namespace berth {
namespace {

constexpr int kJobsPerResponse = 500;

class ListSource final : public Source<v1::ListJobsResponse> {
 public:
  explicit ListSource(std::unique_ptr<JobList> list) : list_(std::move(list)) {}

  Result<Pulled> Next(v1::ListJobsResponse& response) override {
    while (response.jobs_size() < kJobsPerResponse) {
      v1::Job job;
      ASSIGN_OR_RETURN(const bool found, list_->Next(job));
      if (!found) return Pulled::kLastMessage;
      *response.add_jobs() = std::move(job);
    }
    return Pulled::kMessage;
  }

 private:
  std::unique_ptr<JobList> list_;
};

OpenedSource<v1::ListJobsResponse> ListJobs(Server& server, const Caller& caller,
                                            const v1::ListJobsRequest& request,
                                            const Waker& /*wake*/) {
  ASSIGN_OR_RETURN(auto list, JobList::Open(request, caller.user, server.feed().view(),
                                            server.views().history()));
  return std::make_unique<ListSource>(std::move(list));
}

v1::ServerStatus DescribeServer(Server& server) {
  v1::ServerStatus status;
  status.set_version(std::string(Version()));
  status.set_cluster_id(server.log().identity().cluster_id);
  status.set_epoch(server.log().identity().epoch);
  status.set_pid(getpid());
  status.set_start_time_us(Micros(server.start_time()));
  status.set_history_sequence(server.views().cursor());
  status.set_snapshot_sequence(server.log().extent().snapshot.sequence);
  status.set_writes_refused(ToValidUtf8(MessageOf(server.engine().refusal())));
  DescribeCluster(*server.feed().view(), status);
  return status;
}

class Service {
 public:
  explicit Service(Server& server) : server_(server) {}

  // `serve` replies when it likes.
  template <class Request, class Response, class Serve>
  void Unary(const char* name, Serve serve) {
    Add(name, UnaryMethod<Request, Response>(std::bind_front(serve, std::ref(server_))));
  }

  // `read(request)` answers from what is committed.
  template <class Request, class Response, class Read>
  void Query(const char* name, Read read) {
    Add(name, UnaryMethod<Request, Response>(
                  [read](const Caller& /*caller*/, const Request& request,
                         const Reply<Response>& reply) { reply(read(request)); }));
  }

  // `change(core, request, author)` runs in the core.
  template <class Request, class Response, class Change>
  void Command(const char* name, Change change) {
    Add(name, UnaryMethod<Request, Response>(
                  [&engine = server_.engine(), change](const Caller& caller, const Request& request,
                                                       Reply<Response> reply) {
                    engine.Run<Response>(
                        [=](Core& core) { return std::invoke(change, core, request, caller.user); },
                        std::move(reply));
                  }));
  }

  template <class Request, class Response>
  void Stream(const char* name, OpenedSource<Response> (*open)(Server&, const Caller&,
                                                               const Request&, const Waker&)) {
    Add(name, StreamMethod<Request, Response>(std::bind_front(open, std::ref(server_))));
  }

  void MarkPrompt(std::initializer_list<const char*> names) {
    for (const char* name : names) methods_.at(PathOf(name)).prompt = true;
  }

  Methods Take() { return std::move(methods_); }

 private:
  static std::string PathOf(const char* name) { return fmt::format("/berth.v1.Berth/{}", name); }
  void Add(const char* name, Method method) { methods_[PathOf(name)] = std::move(method); }

  Server& server_;
  Methods methods_;
};

}  // namespace

Methods NativeMethods(Server& server) {
  Service service(server);
  service.Unary<v1::SubmitRequest, v1::SubmitResponse>("Submit", native::Submit);
  service.Unary<v1::CancelRequest, v1::CancelResponse>("Cancel", native::Cancel);
  service.Unary<v1::PreemptRequest, v1::PreemptResponse>("Preempt", native::Preempt);
  service.Unary<v1::ReprioritizeRequest, v1::ReprioritizeResponse>("Reprioritize",
                                                                   native::Reprioritize);
  service.Query<v1::GetJobRequest, v1::Job>("GetJob", [&](const auto& request) {
    return GetJob(request, server.feed().view(), server.views().history());
  });
  service.Stream("ListJobs", ListJobs);
  service.Stream("Watch", native::Watch);
  service.Stream("Wait", native::Wait);
  service.Stream("Logs", native::Logs);

  service.Command<v1::Queue, v1::Queue>("CreateQueue", &Core::CreateQueue);
  service.Command<v1::UpdateQueueRequest, v1::Queue>("UpdateQueue", &Core::UpdateQueue);
  service.Command<v1::DeleteQueueRequest, v1::DeleteQueueResponse>(
      "DeleteQueue",
      [](Core& core, const auto& request, const auto& author) -> Result<v1::DeleteQueueResponse> {
        RETURN_IF_ERROR(core.DeleteQueue(request.name(), author));
        return v1::DeleteQueueResponse();
      });
  service.Query<v1::ListQueuesRequest, v1::ListQueuesResponse>(
      "ListQueues", [&](const auto& /*request*/) { return DescribeQueues(*server.feed().view()); });

  service.Query<v1::ListNodesRequest, v1::ListNodesResponse>(
      "ListNodes", [&](const auto& /*request*/) { return DescribeNodes(*server.feed().view()); });
  service.Query<v1::ListExecutorsRequest, v1::ListExecutorsResponse>(
      "ListExecutors",
      [&](const auto& /*request*/) { return DescribeExecutors(*server.feed().view()); });
  service.Command<v1::CordonRequest, v1::Cordon>("SetCordon", &Core::SetCordon);
  service.Command<v1::CordonRequest, v1::LiftCordonResponse>("LiftCordon", &Core::LiftCordon);

  service.Query<v1::ExplainRequest, v1::Explanation>("Explain", [&](const auto& request) {
    return ExplainJob(request.id(), *server.feed().view(), server.views().history(), WallNow());
  });
  service.Query<v1::GetReportRequest, v1::Report>(
      "GetReport", [&](const auto& request) { return MakeReport(request, *server.feed().view()); });

  service.Query<v1::GetStatusRequest, v1::ServerStatus>(
      "GetStatus", [&](const auto& /*request*/) { return DescribeServer(server); });
  service.Unary<v1::StopRequest, v1::StopResponse>(
      "Stop",
      [](Server& stopping, const Caller& /*caller*/, const auto& /*request*/, const auto& reply) {
        v1::StopResponse response;
        response.set_runs(DescribeServer(stopping).runs());
        reply(response);
        stopping.RequestStop();
      });
  service.MarkPrompt({"Submit", "Cancel", "Preempt", "Reprioritize", "SetCordon", "LiftCordon",
                      "Logs", "CreateQueue", "UpdateQueue", "DeleteQueue", "GetStatus", "Stop"});
  return service.Take();
}

}  // namespace berth
