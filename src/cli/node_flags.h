// What `serve` and `agent` share: their node, and the config file.
#pragma once

#include <memory>
#include <string>

#include "agent/agent.h"
#include "agent/host/host_launcher.h"
#include "agent/kubernetes/settings.h"
#include "base/options.h"
#include "base/state_folder.h"
#include "model/resources.h"

namespace berth::cli {

class NodeFlags {
 public:
  Options options();

  bool IsDescribed() const {
    return Resources::From(node_.capacity()) != Resources() || !node_.name().empty() ||
           node_.takes_images() || !node_.pool().empty() || !node_.labels().empty() ||
           !node_.taints().empty() || !node_.machine().empty();
  }

  // `simulated` is a number of nodes, or 0 for this host.
  Result<Agent::Parts> Prepare(const StateFolder& state, const std::string& default_executor,
                               int64_t simulated);

  // For the nodes of a cluster. It fills in the settings that these flags have.
  Result<Agent::Parts> Prepare(const StateFolder& state, kubernetes::Settings settings);

  // "local/gpu07 (8 CPUs, 32Gi of memory)", once prepared.
  std::string Describe() const;
  const std::string& executor() const { return node_.executor(); }

 private:
  // Returns their indexes on the machine.
  std::vector<uint32_t> FindGpus();

  v1::NodeSpec node_;
  HostSettings host_;  // Prepare fills in its folder, node and GPUs.
  HealthCheck::Settings health_;
  bool names_gpus_ = false;
  bool shares_account_ = false;
};

// For a length of time above 0.
Option::Setter Lasting(Duration& target);

// Applies the file that --config names, if it is given, and then the flags again, so that they win.
Status ApplyConfig(const Flags& flags, const std::string& file, Options options);

// A server or an agent must outlive a closed pipe and a file that has reached its size limit.
void PrepareToRunLong();

}  // namespace berth::cli
