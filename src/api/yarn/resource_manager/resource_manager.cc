#include "api/yarn/resource_manager/resource_manager.h"

#include "api/yarn/resource_manager/am_limit.h"
#include "api/yarn/resource_manager/applications.h"
#include "api/yarn/resource_manager/asks.h"
#include "api/yarn/resource_manager/containers.h"
#include "api/yarn/resource_manager/node_managers.h"
#include "base/os/system.h"

namespace berth::yarn {
namespace {

template <class Record>
std::vector<Record> ReadRecords(const State& state, const char* prefix) {
  std::vector<Record> records;
  state.ForEachRecord(prefix, [&](const std::string& bytes) {
    BERTH_CHECK(records.emplace_back().ParseFromString(bytes));
  });
  return records;
}

stored::YarnCluster NewCluster(int64_t now_ms) {
  stored::YarnCluster cluster;
  cluster.set_timestamp(now_ms);
  cluster.set_container_key(RandomHex(16));
  cluster.set_node_key(RandomHex(16));
  cluster.set_master_key(RandomHex(16));
  return cluster;
}

}  // namespace

std::optional<stored::YarnCluster> ReadCluster(const State& state) {
  const auto records = ReadRecords<stored::YarnCluster>(state, kClusterRecord);
  return records.empty() ? std::nullopt : std::optional(records[0]);
}

ResourceManager::ResourceManager(Core& core, const Settings& settings, std::string web,
                                 Launcher launcher)
    : context_{core, settings, std::move(web)}, launcher_(std::move(launcher)) {
  const std::optional<stored::YarnCluster> known = ReadCluster(core.state());
  context_.cluster = known ? *known : NewCluster(context_.now_ms());
  context_.cluster.set_epoch(known ? known->epoch() + 1 : 0);
  context_.SaveCluster();
  core.state().nodes.ForEach([&](const Node& node) {
    if (node.spec().launched_by() == kYarn) RecoverNode(context_, node);
  });
  for (auto& record : ReadRecords<stored::YarnApplication>(core.state(), kApplicationRecords))
    RecoverApplication(context_, std::move(record));
  // ApplicationMasters are recovered last, because one that has ended stops the other containers of
  // its attempt, which must be known by then.
  auto containers = ReadRecords<stored::YarnContainer>(core.state(), kContainerRecords);
  std::ranges::stable_partition(containers, [](const auto& record) { return !record.is_master(); });
  for (auto& record : containers) RecoverContainer(context_, std::move(record));
  ResumeApplications(context_);
}

void ResourceManager::OnEvent(const stored::Event& event) {
  if (event.has_job()) return OnJobEvent(context_, event.job());
  const stored::ControlEvent& control = event.control();
  if (control.node_set().removed()) DismissNode(context_, control.node_set().id(), wire::NODE_LOST);
  if (control.has_queue_deleted()) OnQueueDeleted(control.queue_deleted());
  if (control.has_queue_set() || control.has_cordon_set() || control.has_cordon_lifted())
    ScheduleAmReview(context_);
}

void ResourceManager::OnQueueDeleted(const std::string& queue) {
  std::vector<Application*> orphans;
  for (auto& [number, application] : context_.applications) {
    if (!application.has_ended() && application.record.queue() == queue)
      orphans.push_back(&application);
  }
  for (Application* application : orphans)
    EndApplication(context_, *application, wire::FAILED,
                   fmt::format("its queue, '{}', was deleted", queue));
}

void ResourceManager::OnGrants(std::span<const GrantChange> changes) {
  AllocateContainers(context_, changes);
}

void ResourceManager::OnNodeLost(NodeId node) { DismissNode(context_, node, wire::NODE_LOST); }

void ResourceManager::OnDeadline() {
  context_.timers.RunDue(context_.front_ends().now().steady);
  if (context_.needs_activation) ActivateApplications(context_);
}

std::optional<SteadyTime> ResourceManager::NextDeadline() const {
  return context_.needs_activation ? SteadyTime() : context_.timers.Next();
}

std::function<void()> ResourceManager::TakeOutput() {
  context_.withdrawn.clear();
  if (context_.launches.empty()) return nullptr;
  return [launcher = launcher_, launches = std::exchange(context_.launches, {})] {
    launcher(launches);
  };
}

}  // namespace berth::yarn
