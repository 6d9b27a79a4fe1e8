#pragma once

#include "agent/kubernetes/exposer.h"
#include "agent/kubernetes/pod_logs.h"

namespace berth::kubernetes {

// What the runs of one launcher share.
struct Surroundings {
  EventLoop& loop;
  ApiClient& api;
  const Settings& settings;
  OutputBudget& output_budget;
  std::function<void(const agent::Report&)> report;
  // Called when an answer tells of the run's pod before the watch has.
  std::function<void(RunId, const std::string& uid)> expect;
  // It must not destroy the run within the call.
  std::function<void(RunId)> forget;
  bool is_reachable = false;  // If not, what is known of a pod may be old.
  int followers = 0;
};

// One run, from the request for its pod until that is deleted.
//
// The end is reported when the pod holds nothing any more, and its output is on the disk. A pod
// that ended by itself is kept until that is acknowledged, because it is the only record of the end
// that outlives the agent.
class PodRun {
 public:
  PodRun(Surroundings& around, RunId id);

  // One of these three comes first.
  void Create(const kube::Pod& pod);
  void Refuse(v1::RunEnd end) { Finish(std::move(end)); }
  void Observe(const kube::Pod& pod);

  void OnGone();
  void Stop(const agent::Stop& order);
  void Acknowledge();

  // See PodLogs.
  void CollectOutput(std::function<void()> then);

  const agent::Report& report() const { return report_; }
  bool has_had_pod() const { return !pod_.metadata().uid().empty(); }
  bool exists() const { return has_had_pod() && !is_gone_; }
  bool is_acknowledged() const { return is_acknowledged_; }
  bool is_running() const { return report_.start_time_us() != 0 && !is_finishing_; }
  // It has the name, the namespace and the node at least.
  const kube::Pod& pod() const { return pod_; }

 private:
  std::string path() const {
    return PodsPath(pod_.metadata().namespace_(), pod_.metadata().name());
  }

  void SendCreate();
  void OnCreated(const Result<std::string>& body);
  void RetryCreate(const Status& cause);

  void Review();
  void WatchProgress();
  void WatchDeletion();
  void ExpectTermination();
  void GiveUpPending();
  // Has the pod deleted, and the run end so unless it has a verdict already.
  void GiveUp(v1::RunEnd verdict, std::optional<Duration> grace = std::nullopt);
  void Delete(int64_t grace_seconds);
  void SendDelete();
  void Finish(v1::RunEnd end);

  Surroundings& around_;
  RunId id_;
  agent::Report report_;
  kube::Pod pod_;         // Without the parts that it has no use for.
  int64_t began_us_ = 0;  // 0 for one that was adopted.

  std::string manifest_;  // Until the pod is known to exist.
  bool create_is_under_way_ = false;
  std::string last_problem_;
  std::optional<v1::RunEnd> verdict_;
  std::optional<int64_t> grace_seconds_;  // Of the deletion that has been asked for.
  std::optional<int64_t> shorter_grace_seconds_;
  bool is_stale_ = false;
  bool is_hindered_too_long_ = false;
  bool is_gone_ = false;
  bool is_finishing_ = false;
  bool is_acknowledged_ = false;

  std::optional<Exposer> exposer_;
  std::optional<PodLogs> logs_;
  Backoff backoff_;
  Pending request_;
  Pending pending_timeout_;
  Pending hindrance_timeout_;
  Pending terminating_timeout_;
};

}  // namespace berth::kubernetes
