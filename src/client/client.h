#pragma once

#include <functional>
#include <memory>

#include "base/time.h"
#include "berth/v1/api.pb.h"
#include "client/endpoint.h"

namespace berth {

// Whether a call failed after it may have reached the server.
bool IsLostConnection(const Status& status);

// The native API; api.proto has the contract of each call. A lost connection is a kUnavailable, and
// the next call connects anew. Of several servers it finds the leader, and waits out a failover.
// Not thread-safe.
class Client {
 public:
  template <class Response>
  using Visit = std::function<void(const Response&)>;

  explicit Client(Endpoint endpoint);
  Client(Client&& other) noexcept;
  ~Client();

  const Endpoint& endpoint() const { return endpoint_; }

  // For each later call that is not a stream. By default there is none.
  void set_time_limit(Duration limit) { time_limit_ = limit; }

  Result<v1::SubmitResponse> Submit(const v1::SubmitRequest& request);
  Result<v1::CancelResponse> Cancel(const v1::CancelRequest& request);
  Result<v1::PreemptResponse> Preempt(const v1::PreemptRequest& request);
  Result<v1::ReprioritizeResponse> Reprioritize(const v1::ReprioritizeRequest& request);
  Result<v1::RetryResponse> Retry(const v1::RetryRequest& request);
  Result<v1::UpdateJobResponse> UpdateJob(const v1::UpdateJobRequest& request);
  Result<v1::TalkResponse> Talk(const v1::TalkRequest& request);
  Result<v1::Job> GetJob(const v1::GetJobRequest& request);
  Status ListJobs(const v1::ListJobsRequest& request, const Visit<v1::ListJobsResponse>& visit);
  Status Watch(const v1::WatchRequest& request, const Visit<v1::WatchResponse>& visit);
  Status Wait(const v1::WaitRequest& request, const Visit<v1::WaitResponse>& visit);
  Status Logs(const v1::LogsRequest& request, const Visit<v1::LogsResponse>& visit);

  Result<v1::Queue> CreateQueue(const v1::Queue& request);
  Result<v1::Queue> UpdateQueue(const v1::UpdateQueueRequest& request);
  Result<v1::DeleteQueueResponse> DeleteQueue(const v1::DeleteQueueRequest& request);
  Result<v1::ListQueuesResponse> ListQueues();

  Result<v1::ListNodesResponse> ListNodes();
  Result<v1::ListExecutorsResponse> ListExecutors();
  Result<v1::Cordon> SetCordon(const v1::CordonRequest& request);
  Result<v1::LiftCordonResponse> LiftCordon(const v1::CordonRequest& request);
  Result<v1::ListControlEventsResponse> ListControlEvents(
      const v1::ListControlEventsRequest& request);
  Result<v1::Explanation> Explain(const v1::ExplainRequest& request);
  Result<v1::Report> GetReport(const v1::GetReportRequest& request);
  Result<v1::Usage> GetUsage(const v1::GetUsageRequest& request);
  Result<v1::ServerStatus> GetStatus();
  Result<v1::StopResponse> Stop();
  Result<v1::ReloadResponse> Reload();
  Result<v1::CreateTokenResponse> CreateToken(const v1::CreateTokenRequest& request);
  Result<v1::ListTokensResponse> ListTokens();
  Result<v1::Token> RevokeToken(const v1::RevokeTokenRequest& request);
  Result<v1::Identity> WhoAmI();
  Result<v1::SignInCode> CreateSignInCode();

  // Repeats `attempt`, which uses this client, for as long as it fails for a lost connection, and
  // calls `on_loss` once per outage. A server that has never answered is not waited for.
  Status Persist(const std::function<Status()>& attempt, const std::function<void()>& on_loss);

 private:
  struct Connection;

  template <class Response, class Method, class Request>
  Result<Response> Call(Method method, const Request& request);
  template <class Response, class Method, class Request>
  Status Stream(Method method, const Request& request, const Visit<Response>& visit);
  // `call` uses the connection.
  Status Deliver(const std::function<Status()>& call);
  Status Conclude(const Status& status);
  Status Unserved(const Status& status) const;

  Endpoint endpoint_;
  std::unique_ptr<Connection> connection_;
  std::optional<Duration> time_limit_;
  int64_t answers_ = 0;
};

}  // namespace berth
