// The Mesos master: the core plugin that keeps track of frameworks and handles their calls.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/mesos/master/offers.h"
#include "api/mesos/master/tasks.h"
#include "core/plugins/core_plugin.h"
#include "net/caller.h"

namespace berth::mesos {

// A copy of the master's state that is not in a view, so that other threads can render /state,
// /metrics/snapshot and the native list of frameworks.
struct Summary {
  struct FrameworkEntry {
    stored::MesosFramework record;
    bool connected = false;
    std::vector<std::shared_ptr<const stored::MesosTask>> completed;
  };
  struct OfferEntry {
    std::string id;
    std::string framework_id;
    NodeId node = 0;
    ResourceSet resources;
  };

  std::vector<FrameworkEntry> frameworks;  // Includes removed frameworks.
  std::vector<OfferEntry> offers;
  // How many tasks have ended in each state since this master was created.
  std::map<wire::TaskState, int64_t> ended;
};

// Runs on the core's thread. The constructor recovers frameworks and tasks from their records, and
// the destructor aborts every subscription's stream.
class Master final : public CorePlugin {
 public:
  Master(Core& core, const Settings& settings);
  ~Master() override;

  // Handles a SUBSCRIBE. `address` is where the framework reached the master. If the call is
  // refused, `stream` gets an ERROR event and ends.
  void Subscribe(const Call::Subscribe& subscribe, const Caller& caller,
                 const std::shared_ptr<Stream>& stream, const Address& address);
  // Handles any other call that ReadCall has accepted. `stream_id` is its Mesos-Stream-Id header.
  Status Handle(const Call& call, const Caller& caller, const std::string& stream_id);
  // Disconnects the stream's framework, if it has one, and starts its failover timeout.
  void OnStreamClosed(const Stream& stream);
  Summary Summarize() const;

  void OnEvent(const stored::Event& event) override;
  void OnGrants(std::span<const GrantChange> changes) override { offers_.OnGrants(changes); }
  void OnNodeLost(NodeId node) override;
  void OnDeadline() override { context_.timers.RunDue(context_.front_ends().now().steady); }
  std::optional<SteadyTime> NextDeadline() const override { return context_.timers.Next(); }
  std::function<void()> TakeOutput() override { return context_.outbox.Take(); }

 private:
  void Recover(stored::MesosFramework record);
  Result<Framework*> FindOrAddFramework(const Call::Subscribe& subscribe, const Caller& caller);
  // Creates the queue of each role that has none. Fails if the caller may not submit to an existing
  // queue or create a missing one; queues that were created before the failure stay.
  Status EnsureQueues(const wire::FrameworkInfo& info, const Caller& caller);
  Status Update(Framework& framework, const Call::Subscribe& update, const Caller& caller);
  void SetInfo(Framework& framework, wire::FrameworkInfo info);
  void SetRoles(Framework& framework, const Call::Subscribe& subscribe);
  void SendHeartbeat(Framework& framework);
  void Disconnect(Framework& framework);
  // Removes the framework unless it subscribes again within its failover timeout, or within
  // `at_least` if that is longer.
  void StartFailoverTimeout(Framework& framework, Duration at_least);
  void Remove(Framework& framework, const std::string& reason);
  void ReconcileOperations(const Framework& framework, const Call::ReconcileOperations& reconcile);

  Context context_;
  std::map<std::string, Framework> frameworks_;
  std::map<const Stream*, Framework*> by_stream_;
  // The most recently removed frameworks, whose ids cannot be used again.
  std::map<std::string, stored::MesosFramework> removed_;
  uint64_t last_serial_ = 0;
  Offers offers_{context_};
  Tasks tasks_{context_};
};

}  // namespace berth::mesos
