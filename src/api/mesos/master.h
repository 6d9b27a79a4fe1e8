#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "api/mesos/offers.h"
#include "api/mesos/tasks.h"
#include "core/resident.h"
#include "net/caller.h"

namespace berth::mesos {

// All that /state needs and a view does not have.
struct Summary {
  struct OfFramework {
    stored::MesosFramework record;
    bool connected = false;
    std::vector<std::shared_ptr<const stored::MesosTask>> completed;
  };
  struct OfOffer {
    std::string id;
    std::string framework_id;
    NodeId node = 0;
    Bundle bundle;
  };

  std::vector<OfFramework> frameworks;  // Also those that have been removed.
  std::vector<OfOffer> offers;
  std::map<wire::TaskState, int64_t> ended;
};

// The frameworks, and their calls. Its streams close when it goes.
class Master final : public Resident {
 public:
  Master(Core& core, const Settings& settings);
  ~Master() override;

  // `address` is where the framework reached it. A refusal is an event on the stream.
  void Subscribe(const Call::Subscribe& subscribe, const Caller& caller,
                 const std::shared_ptr<Stream>& stream, const Address& address);
  // Any other valid call.
  Status Handle(const Call& call, const Caller& caller, const std::string& stream_id);
  void OnStreamOver(const Stream& stream);
  Summary Summarize() const;

  void OnEvent(const stored::Event& event) override;
  void OnGrants(std::span<const GrantChange> changes) override { offers_.OnGrants(changes); }
  void OnNodeLost(NodeId node) override;
  void OnDeadline() override { context_.timers.RunDue(context_.front_ends().now().steady); }
  std::optional<SteadyTime> NextDeadline() const override { return context_.timers.Next(); }
  std::function<void()> TakeOutput() override { return context_.outbox.Take(); }

 private:
  void Recover(stored::MesosFramework record);
  Result<Framework*> Enrol(const Call::Subscribe& subscribe, const Caller& caller);
  // Refuses a role whose queue the caller may not use, or make.
  Status MakeQueues(const wire::FrameworkInfo& info, const Caller& caller);
  Status Update(Framework& framework, const Call::Subscribe& update, const Caller& caller);
  void SetInfo(Framework& framework, wire::FrameworkInfo info);
  void SetRoles(Framework& framework, const Call::Subscribe& subscribe);
  void Beat(Framework& framework);
  void Disconnect(Framework& framework);
  void AwaitReturn(Framework& framework, Duration at_least);
  void Remove(Framework& framework, const std::string& reason);
  void AnswerOperations(const Framework& framework, const Call::ReconcileOperations& reconcile);

  Context context_;
  std::map<std::string, Framework> frameworks_;
  std::map<const Stream*, Framework*> by_stream_;
  std::map<std::string, stored::MesosFramework> removed_;
  uint64_t last_serial_ = 0;
  Offers offers_{context_};
  Tasks tasks_{context_};
};

}  // namespace berth::mesos
