// The core plugin of the YARN front end.
#pragma once

#include "api/yarn/resource_manager/context.h"
#include "core/plugins/core_plugin.h"

namespace berth::yarn {

// Owns the Context. The constructor recovers it from the stored records, and the plugin's callbacks
// keep it in step with the core. Runs on the core's thread.
class ResourceManager final : public CorePlugin {
 public:
  // Starts ApplicationMasters. It is called on any thread once their containers are on disk, and
  // must not block.
  using Launcher = std::function<void(std::vector<AmLaunch>)>;

  // `settings` must outlive this object. `web` is HOST:PORT of the REST API, for tracking URLs.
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

// Returns the cluster's record, or nullopt if this store has never served YARN.
std::optional<stored::YarnCluster> ReadCluster(const State& state);

}  // namespace berth::yarn
