#include "api/native/methods.h"

#include "api/native/calls.h"
#include "base/system.h"
#include "server/logs.h"
#include "server/service.h"
#include "server/talk.h"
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

}  // namespace

void AddNativeApi(Server& server, Services& services) {
  Service service(server, services, "berth.v1.Berth");
  service.Unary<v1::SubmitRequest, v1::SubmitResponse>("Submit", native::Submit);
  service.Unary<v1::CancelRequest, v1::CancelResponse>("Cancel", native::Cancel);
  service.Unary<v1::PreemptRequest, v1::PreemptResponse>("Preempt", native::Preempt);
  service.Unary<v1::ReprioritizeRequest, v1::ReprioritizeResponse>("Reprioritize",
                                                                   native::Reprioritize);
  service.Unary<v1::RetryRequest, v1::RetryResponse>(
      "Retry", [one_at_a_time = std::make_shared<std::mutex>()](
                   Server& retrying, const Caller& caller, const auto& request, const auto& reply) {
        const std::lock_guard lock(*one_at_a_time);
        reply(native::Retry(retrying, caller, request));
      });
  service.Unary<v1::UpdateJobRequest, v1::UpdateJobResponse>("UpdateJob", native::UpdateJob);
  service.Query<v1::GetJobRequest, v1::Job>("GetJob", [&](const auto& request) {
    return GetJob(request, server.feed().view(), server.views().history());
  });
  service.Stream("ListJobs", ListJobs);
  service.Stream("Watch", native::Watch);
  service.Stream("Wait", native::Wait);
  service.Stream("Logs", OpenLogs);
  // A source, so that it is forgotten when its caller goes. It gives one message.
  service.Stream("Talk", OpenTalk).streams = false;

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

  service.Query<v1::ListControlEventsRequest, v1::ListControlEventsResponse>(
      "ListControlEvents", [&](const auto& request) {
        return server.views().ListControlEvents(request, server.feed());
      });
  service.Query<v1::ExplainRequest, v1::Explanation>("Explain", [&](const auto& request) {
    return ExplainJob(request.id(), *server.feed().view(), server.views().history(), WallNow());
  });
  service.Query<v1::GetReportRequest, v1::Report>(
      "GetReport", [&](const auto& request) { return MakeReport(request, *server.feed().view()); });

  service.Query<v1::GetUsageRequest, v1::Usage>("GetUsage", [&](const auto& request) {
    return server.views().GetUsage(request, server.feed(), WallNow());
  });
  service.Query<v1::GetStatusRequest, v1::ServerStatus>(
      "GetStatus", [&](const auto& /*request*/) { return server.Describe(); });
  service.Unary<v1::StopRequest, v1::StopResponse>(
      "Stop",
      [](Server& stopping, const Caller& /*caller*/, const auto& /*request*/, const auto& reply) {
        v1::StopResponse response;
        response.set_runs(stopping.Describe().runs());
        reply(response);
        stopping.RequestStop();
      });
  service.MarkPrompt({"Submit", "Cancel", "Preempt", "Reprioritize", "UpdateJob", "Logs", "Talk",
                      "GetStatus", "Stop"});
}

}  // namespace berth
