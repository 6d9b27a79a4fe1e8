#include "api/yarn/front_end.h"

#include "api/yarn/history_server.h"
#include "api/yarn/ipc/am_launcher.h"
#include "api/yarn/ipc/protocols.h"
#include "api/yarn/native_api.h"
#include "api/yarn/resource_manager/node_managers.h"
#include "api/yarn/rest/routes.h"
#include "base/logging.h"
#include "base/os/system.h"
#include "base/os/thread_pool.h"
#include "hadoop/ipc_client.h"
#include "views/queries/condition.h"

namespace berth {

struct YarnApi::Shared {
  yarn::Settings settings;
  v1::HadoopSite site;
  // Points to the plugin of the current core. Only the core's thread may follow it.
  std::shared_ptr<yarn::ResourceManager*> current = std::make_shared<yarn::ResourceManager*>();
  // Set before the ports open. Until then no NodeManager can register, so nothing is launched.
  yarn::ResourceManager::Launcher launcher;
};

namespace yarn {
namespace {

constexpr int kLaunchThreads = 8;
constexpr Duration kNameNodeCheckInterval = std::chrono::milliseconds(500);

// The parts of the front end that run outside the core: the IPC and REST listeners, the threads
// that launch ApplicationMasters, and the JobHistory server. The Server owns this object, and
// destroys it after the engine has stopped.
class ActiveServices {
 public:
  ActiveServices(Server& server, std::shared_ptr<YarnApi::Shared> shared)
      : server_(server),
        shared_(std::move(shared)),
        dispatcher_(server.engine(), shared_->current) {
    shared_->launcher = [this](std::vector<AmLaunch> launches) {
      for (AmLaunch& launch : launches) {
        launchers_.Post([this, launch = std::move(launch)] {
          if (!stopping_) StartMaster(dispatcher_, settings().allowed_networks, launch);
        });
      }
    };
  }
  ~ActiveServices() { stopping_ = true; }

  Status Start() {
    bool has_containers = false;
    server_.feed().view()->state.nodes.ForEach([&](const Node& node) {
      has_containers = has_containers || (node.spec().launched_by() == kYarn && node.runs > 0);
    });
    // Do not wait for the NameNode while containers are running. Their NodeManagers could not
    // register, and the containers would be lost after the grace period.
    if (!settings().name_node || has_containers) return Open();
    RETURN_IF_ERROR(CheckCanListen(settings().address));
    RETURN_IF_ERROR(server_.context().listeners().CheckPlain(settings().web));
    RETURN_IF_ERROR(CheckCanListen(settings().web));
    SetClosedReason(v1::PHASE_WAITING, WaitingFor("it has not answered yet"));
    opener_.emplace("berth-namenode", [this] { return TryToOpen(); });
    return Ok();
  }

  // Adds YARN's addresses and condition to the server's status. Thread-safe.
  void Describe(const View& view, v1::ServerStatus& status) const {
    *status.mutable_hadoop() = shared_->site;
    const std::lock_guard lock(mutex_);
    v1::Condition& condition = *status.add_conditions() =
        closed_reason_ ? *closed_reason_ : NodesCondition(view, "NodeManager", kYarn);
    if (const v1::Condition& all = status.conditions(0); all.phase() == v1::PHASE_BLOCKED)
      condition = all;
    condition.set_part(kYarn);
    std::set<std::string> versions;
    view.state.nodes.ForEach([&](const Node& node) {
      if (node.spec().launched_by() == kYarn)
        versions.emplace(LabelOf(node.spec(), kVersionLabel).value_or(""));
    });
    if (versions.empty()) versions.insert(kHadoopVersion);
    condition.set_version(fmt::format("Hadoop {}", fmt::join(versions, " and ")));
    if (history_) condition.set_warning(history_->warning());
  }

 private:
  const Settings& settings() const { return shared_->settings; }

  std::string WaitingFor(std::string_view cause) const {
    return fmt::format("the NameNode at {} is not ready: {}", settings().name_node->ToString(),
                       cause);
  }

  // Records why the ports are still closed.
  void SetClosedReason(v1::Phase phase, std::string_view message) {
    const std::lock_guard lock(mutex_);
    closed_reason_ = MakeCondition(phase, message);
  }

  Duration TryToOpen() {
    if (ipc_ != nullptr) return PeriodicTask::kUntilWoken;
    if (const Status ready = hadoop::CheckNameNode(*settings().name_node); !ready.ok()) {
      SetClosedReason(v1::PHASE_WAITING, WaitingFor(MessageOf(ready)));
    } else if (const Status opened = Open(); !opened.ok()) {
      SetClosedReason(v1::PHASE_BLOCKED, MessageOf(opened));
    }
    return kNameNodeCheckInterval;
  }

  Status Open() {
    if (web_ == nullptr) {
      ASSIGN_OR_RETURN(web_,
                       server_.OpenHttp({kYarn, settings().web, 0,
                                         RestRoutes(dispatcher_, settings(), server_.start_time()),
                                         HttpPort::Tls::kNever}));
    }
    ASSIGN_OR_RETURN(
        ipc_, hadoop::ServeIpc(
                  settings().address, server_.context().listeners().max_connections(),
                  {Protocols(dispatcher_), ReadCluster(server_.feed().view()->state)->master_key(),
                   settings().allowed_networks}));
    const std::lock_guard lock(mutex_);
    closed_reason_.reset();
    if (!settings().hadoop_home.empty())
      history_.emplace(settings(), shared_->site, server_.context().folder().path());
    return Ok();
  }

  Server& server_;
  std::shared_ptr<YarnApi::Shared> shared_;
  Dispatcher dispatcher_;
  std::atomic<bool> stopping_ = false;
  ThreadPool launchers_{"berth-launch", kLaunchThreads};
  // Guards `closed_` and `history_`.
  mutable std::mutex mutex_;
  std::optional<v1::Condition> closed_reason_;  // Why the ports are closed, while they are.
  std::optional<HistoryServer> history_;
  std::unique_ptr<HttpListener> web_;
  std::unique_ptr<TcpServer> ipc_;
  std::optional<PeriodicTask> opener_;
};

}  // namespace
}  // namespace yarn

YarnApi::YarnApi(yarn::Settings settings) : shared_(std::make_shared<Shared>()) {
  shared_->site = settings.Site(HostName());
  shared_->settings = std::move(settings);
}

CorePlugin::Maker YarnApi::plugin() const {
  return [shared = shared_](Core& core) {
    auto manager = std::make_unique<yarn::ResourceManager>(
        core, shared->settings, shared->site.web(),
        [shared](std::vector<yarn::AmLaunch> launches) { shared->launcher(std::move(launches)); });
    *shared->current = manager.get();
    return manager;
  };
}

Status YarnApi::AddTo(Server& server, Services& services) const {
  const auto active_services = std::make_shared<yarn::ActiveServices>(server, shared_);
  server.Keep(active_services);
  services.describers.emplace_back(
      std::bind_front(&yarn::ActiveServices::Describe, active_services.get()));
  Service native(server, services, kNativeService);
  yarn::AddApplicationCalls({server.engine(), shared_->current}, native);
  return Within("YARN", active_services->Start());
}

}  // namespace berth
