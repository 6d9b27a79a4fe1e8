#pragma once

#include "api/yarn/context.h"
#include "core/resident.h"

namespace berth::yarn {

// Recovers the context from the records, and keeps it in step with the core.
class ResourceManager final : public Resident {
 public:
  // Called on any thread, once they are on disk. It must not block.
  using Launcher = std::function<void(std::vector<Launch>)>;

  // `settings` must outlive it.
  ResourceManager(Core& core, const Settings& settings, std::string web, Launcher launcher);

  Context& context() { return context_; }

  void OnEvent(const stored::Event& event) override;
  void OnGrants(std::span<const GrantChange> changes) override;
  void OnNodeLost(NodeId node) override;
  void OnDeadline() override;
  std::optional<SteadyTime> NextDeadline() const override;
  std::function<void()> TakeOutput() override;

 private:
  void OnQueueDeleted(const std::string& queue);

  Context context_;
  Launcher launcher_;
};

// Nothing if YARN has never been served.
std::optional<stored::YarnCluster> ReadCluster(const State& state);

}  // namespace berth::yarn
