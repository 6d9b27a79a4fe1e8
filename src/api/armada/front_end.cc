#include "api/armada/front_end.h"

#include "api/armada/common.h"
#include "net/http/gateway.h"

namespace berth {
namespace {

// A route of Armada's REST gateway, and the gRPC method that serves it.
struct RestRoute {
  const char* verb;
  const char* pattern;
  const char* method;
};

constexpr auto kRoutes = std::to_array<RestRoute>({
    {"POST", "/v1/job/submit", "/api.Submit/SubmitJobs"},
    {"POST", "/v1/job/cancel", "/api.Submit/CancelJobs"},
    {"POST", "/v1/jobset/cancel", "/api.Submit/CancelJobSet"},
    {"POST", "/v1/job/reprioritize", "/api.Submit/ReprioritizeJobs"},
    {"POST", "/v1/job/preempt", "/api.Submit/PreemptJobs"},
    {"POST", "/v1/queue", "/api.Submit/CreateQueue"},
    {"PUT", "/v1/queue/{name}", "/api.Submit/UpdateQueue"},
    {"GET", "/v1/queue/{name}", "/api.Submit/GetQueue"},
    {"DELETE", "/v1/queue/{name}", "/api.Submit/DeleteQueue"},
    {"GET", "/v1/batched/queues", "/api.Submit/GetQueues"},
    {"POST", "/v1/batched/create_queues", "/api.Submit/CreateQueues"},
    {"PUT", "/v1/batched/update_queues", "/api.Submit/UpdateQueues"},
    {"POST", "/v1/job-set/{queue}/{id}", "/api.Event/GetJobSetEvents"},
    {"POST", "/v1/job/status", "/api.Jobs/GetJobStatus"},
    {"POST", "/v1/job/statusUsingExternalJobUri", "/api.Jobs/GetJobStatusUsingExternalJobUri"},
    {"POST", "/v1/job/details", "/api.Jobs/GetJobDetails"},
    {"POST", "/v1/job/errors", "/api.Jobs/GetJobErrors"},
    {"POST", "/v1/run/details", "/api.Jobs/GetJobRunDetails"},
    {"POST", "/v1/queues/active", "/api.Jobs/GetActiveQueues"},
    {"PUT", "/v1/executor_settings/{name}", "/api.Executor/UpsertExecutorSettings"},
    {"DELETE", "/v1/executor_settings/{name}", "/api.Executor/DeleteExecutorSettings"},
    {"DELETE", "/v1/executors/{name}", "/api.Executor/DeleteExecutor"},
    {"POST", "/v1/executor/cancel/{name}", "/api.Executor/CancelOnExecutor"},
    {"POST", "/v1/executor/preempt/{name}", "/api.Executor/PreemptOnExecutor"},
    {"POST", "/v1/node/cancel/{name}", "/api.Node/CancelOnNode"},
    {"POST", "/v1/node/preempt/{name}", "/api.Node/PreemptOnNode"},
    {"POST", "/v1/retry-policy", "/api.RetryPolicyService/CreateRetryPolicy"},
    {"PUT", "/v1/retry-policy/{name}", "/api.RetryPolicyService/UpdateRetryPolicy"},
    {"DELETE", "/v1/retry-policy/{name}", "/api.RetryPolicyService/DeleteRetryPolicy"},
    {"GET", "/v1/retry-policy/{name}", "/api.RetryPolicyService/GetRetryPolicy"},
    {"GET", "/v1/retry-policies", "/api.RetryPolicyService/GetRetryPolicies"},
    {"GET", "/v1/scheduling-report", "/schedulerobjects.SchedulerReporting/GetSchedulingReport"},
    {"GET", "/v1/queue/{queue_name}/scheduler-report",
     "/schedulerobjects.SchedulerReporting/GetQueueReport"},
    {"GET", "/v1/job/{job_id}/scheduler-report",
     "/schedulerobjects.SchedulerReporting/GetJobReport"},
    {"POST", "/v1/binoculars/log", "/binoculars.Binoculars/Logs"},
    {"POST", "/v1/binoculars/cordon", "/binoculars.Binoculars/Cordon"},
});

}  // namespace

void AddArmadaApi(Server& server, Services& services) {
  using namespace armada;
  // The other front ends' methods are set aside, so that the size limit applies only to Armada's.
  Methods others = std::exchange(services.methods, {});
  for (const auto add : {AddSubmit, AddJobChanges, AddQueues, AddEvents, AddQueries, AddExecutors,
                         AddRetryPolicies, AddReports, AddBinoculars, AddMetrics}) {
    add(server, services);
  }
  for (auto& [path, method] : services.methods)
    method.max_request_bytes = limits::kForeignRequestBytes;
  services.methods.merge(others);
  for (const auto& [verb, pattern, method] : kRoutes)
    services.routes.push_back(GatewayRoute(verb, pattern, services.methods.at(method)));
}

}  // namespace berth
