#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/testing.h"
#include "core/core.h"

namespace berth {

// A core with a clock that only tests move, and agents that only do what tests say. After every
// command it lets the core finish, and checks the invariants.
class TestCluster {
 public:
  struct Work {
    std::string queue;
    Resources needs{.cpu_millis = 1000};
    uint32_t count = 1;  // More makes an array, with indexes from 0.
    int32_t priority = 0;
    bool no_requeue = false;
    std::string key;
  };

  static constexpr LossPolicy kPolicy{.grace = std::chrono::minutes(5), .max_requeues = 2};

  TestCluster();

  void AddQueue(const std::string& name, double weight = 1);
  Result<Admitted> TrySubmit(const std::vector<Work>& jobs);
  JobId Submit(const Work& work) { return TrySubmit({work}).value().first; }
  int64_t Cancel(JobRange range);

  // The agent of the node "hosts/NAME" connects, and says that it holds `runs`.
  struct Arrival {
    std::vector<RunId> runs;
    std::string journal_id = "journal";
    std::string agent_id = "agent";
  };
  void AddNode(const std::string& name, const Resources& capacity);
  void Connect(const std::string& name, const Arrival& arrival);
  void Disconnect(const std::string& name);
  void ReportStart(const std::string& node, RunId run);
  void ReportExit(const std::string& node, RunId run, int code = 0);

  void Pass(Duration time);
  void SetWallClock(Time time) { now_.wall = time; }
  // From a snapshot taken now, which also stands for history having every settled job.
  void Restart();

  Core& core() { return *core_; }
  const View& view() const { return *view_; }
  const Job& job(JobId id) const;
  std::string Why(JobId id) const;
  std::vector<int64_t> Running(const std::vector<std::string>& queues) const;
  // Since the last call, as "launch 1_0.1 on a", "stop ...", "kill ...", "ack ..." or "close ...".
  std::vector<std::string> TakeOrders() { return std::exchange(orders_, {}); }
  // Every row so far.
  const std::string& log() const { return log_; }

  void Settle();

 private:
  void Note(const Effects& effects);

  Now now_{.wall = FromMicros(1'000'000)};
  std::optional<Core> core_;
  std::shared_ptr<const View> view_;
  Model replayed_;
  std::string log_;
  std::map<std::string, Resources> capacities_;
  std::map<std::string, ConnectionId> connections_;
  std::vector<std::string> names_{""};  // By connection.
  std::vector<std::string> orders_;
};

}  // namespace berth
