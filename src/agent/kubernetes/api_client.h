// Calls to an API server, in its protobuf encoding.
#pragma once

#include <set>

#include "agent/kubernetes/credentials.h"
#include "agent/kubernetes/event_loop.h"
#include "compat/kubernetes/api.pb.h"

namespace berth::kubernetes {

namespace meta = k8s::io::apimachinery::pkg::apis::meta::v1;

struct ApiRequest {
  // Requests wait for the rate limit in this order.
  enum class Urgency { kFirst, kSoon, kInTurn };

  const char* method = "GET";
  std::string target;
  std::string body;  // From Wrap.
  Urgency urgency = Urgency::kSoon;
  Duration longest_silence = std::chrono::seconds(60);
  bool lasts = false;  // It does not count among those under way.
  bool wants_json = false;
  std::function<void(std::string_view)> on_data;  // See HttpClient.
  std::function<void()> on_sent;
};

// Errors have the server's message, and these codes: kInvalidArgument, kUnauthenticated,
// kPermissionDenied, kNotFound, kAlreadyExists for any conflict, kOutOfRange for an expired
// version, and kUnavailable for all that may pass, after which a change may or may not have been
// made.
class ApiClient {
 public:
  using OnDone = std::function<void(Result<std::string> body)>;

  ApiClient(EventLoop& loop, ClusterSource source, Credentials first, double per_second);

  Pending Send(ApiRequest request, OnDone on_done);

 private:
  using Key = std::pair<ApiRequest::Urgency, uint64_t>;
  struct Call {
    ApiRequest request;
    OnDone on_done;
    HttpClient::Id transfer = 0;  // 0 while it waits.
    bool is_repeat = false;
  };

  void PumpAfter(Duration delay);
  void Pump();
  void Renew();
  void Begin(Key key);
  void End(Key key, const std::string& token, Result<HttpClient::Response> response);
  void Withdraw(Call& call);

  EventLoop& loop_;
  ClusterSource source_;
  Credentials credentials_;
  Status renewal_;  // Why the last failed.
  SteadyTime loaded_at_;
  SteadyTime renew_at_;

  double per_second_;
  double allowance_;
  SteadyTime allowance_at_;

  std::map<Key, Call> calls_;
  std::set<Key> waiting_;
  uint64_t calls_made_ = 0;
  int under_way_ = 0;
  Pending pump_;
};

std::string Wrap(const google::protobuf::Message& object, const char* api_version = "v1");
Status Unwrap(std::string_view body, google::protobuf::MessageLite& object);

// From the body of an error.
Status ErrorFrom(int http_status, std::string_view body);

inline bool MayPass(const Status& status) {
  return status.code() == Code::kUnavailable || status.code() == Code::kUnauthenticated;
}

inline bool Says(const Status& status, std::string_view words) {
  return MessageOf(status).find(words) != std::string_view::npos;
}
inline bool IsOverQuota(const Status& status) { return Says(status, "exceeded quota"); }

// "/api/v1/namespaces/NAMESPACE/pods", with "/NAME" if there is one.
std::string PodsPath(const std::string& in_namespace, const std::string& name = "");

}  // namespace berth::kubernetes
