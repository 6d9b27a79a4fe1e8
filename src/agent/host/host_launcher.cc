#include "agent/host/host_launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "agent/host/frames.h"
#include "agent/host/images.h"
#include "agent/host/sandboxes.h"
#include "agent/launch_words.h"
#include "agent/output_files.h"
#include "base/background.h"
#include "base/logging.h"
#include "base/programs.h"
#include "base/system.h"
#include "base/text.h"
#include "berth/agent/keeper.pb.h"

namespace berth {
namespace {

constexpr Duration kPauseAfterFailure = std::chrono::milliseconds(100);

// With no environment, no terminal and every signal at its default, so that jobs inherit none of
// what the agent was started with.
Status StartKeeper(const Path& folder) {
  const Path log = folder / "keeper.log";
  ASSIGN_OR_RETURN(const Fd output, OpenFile(log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
  ASSIGN_OR_RETURN(
      const pid_t pid,
      StartProgram({.words = {"berth", "keeper", folder},
                    .descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}},
                    .file = "/proc/self/exe"}));
  int status = 0;
  waitpid(pid, &status, 0);
  if (status == 0) return Ok();
  return Error(Code::kUnavailable, "cannot start the keeper: {}", Trim(ReadFile(log).value_or("")));
}

// In the agent's own unit, a restart of that would take the jobs with it.
Status StartKeeperUnit(const Path& folder) {
  const auto run = [](std::vector<std::string> words) {
    return RunProgram({std::move(words), EnvironmentForPrograms()}, std::chrono::seconds(30));
  };
  Result<std::string> said =
      run({"systemd-escape", "--path", "--template=berth-keeper@.service", folder});
  if (said.ok()) said = run({"systemctl", "start", std::string(Trim(*said))});
  return Within("cannot start the keeper's unit", said.status());
}

class HostLauncher final : public Launcher {
 public:
  HostLauncher(Path folder, v1::NodeSpec node, OutputLimits limits,
               std::vector<uint32_t> gpu_indexes, bool keeper_is_unit)
      : folder_(std::move(folder)),
        node_(std::move(node)),
        limits_(limits),
        gpu_indexes_(std::move(gpu_indexes)),
        keeper_is_unit_(keeper_is_unit) {}

  ~HostLauncher() override {
    stopping_ = true;
    eventfd_write(wake_.get(), 1);
  }

  void Start(Listener& listener) override {
    listener_ = &listener;
    attendant_.emplace("berth-host", [this] {
      WakePromptly();
      const Status ended = Attend();
      const bool was_ready = std::exchange(ready_, false);
      SetSocket(nullptr);
      if (stopping_) return Background::kUntilWoken;
      listener_->OnBroken(ended);
      return was_ready ? std::chrono::milliseconds(5) : kPauseAfterFailure;
    });
    sweeper_.emplace("berth-sweep", [this] {
      SweepOutput(folder_, WallNow() - limits_.age);
      SweepSandboxes(folder_, WallNow() - limits_.age);
      SweepImages(folder_, WallNow());
      return limits_.SweepInterval();
    });
  }

  void Execute(agent::Orders orders) override {
    agent::ToKeeper message;
    *message.mutable_orders() = std::move(orders);
    Send(message);
  }

  void AwaitOutput(RunId run, int64_t bytes_seen) override {
    agent::ToKeeper message;
    *message.mutable_await_output()->mutable_id() = ToMessage(run);
    message.mutable_await_output()->set_bytes_seen(bytes_seen);
    Send(message);
  }

  bool Talk(const agent::Talk& talk) override {
    agent::ToKeeper message;
    *message.mutable_talk() = talk;
    Send(message);
    return true;
  }

  agent::OutputChunk ReadOutput(const agent::ReadOutput& request) override {
    return ReadRunOutput(folder_, request);
  }

 private:
  void SetSocket(std::unique_ptr<FramedSocket> socket) {
    const std::lock_guard lock(mutex_);
    socket_ = std::move(socket);
  }

  void Send(const agent::ToKeeper& message) {
    const std::lock_guard lock(mutex_);
    if (socket_ == nullptr) return;
    socket_->Send(message);
    if (socket_->has_unsent()) eventfd_write(wake_.get(), 1);
  }

  Status Connect() {
    Result<Fd> fd = ConnectToKeeper(folder_);
    if (!fd.ok()) {
      RETURN_IF_ERROR(keeper_is_unit_ ? StartKeeperUnit(folder_) : StartKeeper(folder_));
      fd = ConnectToKeeper(folder_);
      RETURN_IF_ERROR(fd.status());
    }
    agent::ToKeeper first;
    first.mutable_settings()->set_protocol_version(kKeeperProtocolVersion);
    first.mutable_settings()->set_node_name(node_.name());
    first.mutable_settings()->set_output_bytes_per_run(limits_.bytes_per_run);
    *first.mutable_settings()->mutable_node_labels() = AllLabelsOf(node_);
    first.mutable_settings()->mutable_gpu_indexes()->Add(gpu_indexes_.begin(), gpu_indexes_.end());
    if (node_.runs_containers()) {
      agent::ContainerSettings& containers = *first.mutable_settings()->mutable_containers();
      for (const std::string& variable : EnvironmentForPrograms())
        containers.add_environment(variable);
      *containers.mutable_allows() = node_.allows();
    }
    auto socket = std::make_unique<FramedSocket>(*std::move(fd));
    socket->Send(first);
    SetSocket(std::move(socket));
    return Ok();
  }

  // For as long as one keeper lasts. Only this thread replaces `socket_` or receives from it.
  Status Attend() {
    RETURN_IF_ERROR(Connect());
    Status status;
    while (status.ok() && !stopping_) {
      std::array<pollfd, 2> watched = {{{socket_->fd(), POLLIN}, {wake_.get(), POLLIN}}};
      if (const std::lock_guard lock(mutex_); socket_->has_unsent()) {
        socket_->Flush();
        if (socket_->has_unsent()) watched[0].events |= POLLOUT;
      }
      poll(watched.data(), watched.size(), -1);
      if (eventfd_t count = 0; watched[1].revents != 0) eventfd_read(wake_.get(), &count);
      if (!socket_->Receive([&](std::string_view bytes) { status.Update(Hear(bytes)); })) {
        return Error(Code::kUnavailable, "the keeper has exited; starting another");
      }
    }
    return status;
  }

  Status Hear(std::string_view bytes) {
    agent::FromKeeper message;
    if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
        message.inventory().protocol_version() > kKeeperProtocolVersion) {
      return Error(Code::kUnavailable, "the keeper in {} is of a newer release", folder_.string());
    }
    if (message.has_inventory()) {
      Inventory inventory{.journal_id = message.inventory().journal_id(), .nodes = {node_}};
      v1::NodeSpec& node = inventory.nodes[0];
      node.set_limits_not_enforced(message.inventory().limits_not_enforced());
      if (node.runs_containers() && !node.limits_not_enforced().empty()) {
        LogWarning("no job with an image is taken, because containers need cgroups: {}",
                   node.limits_not_enforced());
        node.set_takes_images(false);
      }
      for (const auto& run : message.inventory().runs()) inventory.runs.push_back(FromMessage(run));
      ready_ = true;
      listener_->OnReady(std::move(inventory));
    }
    auto& reports = *message.mutable_reports();
    listener_->OnReports(
        {std::make_move_iterator(reports.begin()), std::make_move_iterator(reports.end())});
    if (message.has_measurements())
      listener_->OnMeasured(std::move(*message.mutable_measurements()));
    for (const agent::RunId& run : message.output_ready()) listener_->OnOutput(FromMessage(run));
    for (agent::OutputChunk& answer : *message.mutable_answers())
      listener_->OnAnswer(std::move(answer));
    return Ok();
  }

  Path folder_;
  v1::NodeSpec node_;
  OutputLimits limits_;
  std::vector<uint32_t> gpu_indexes_;
  bool keeper_is_unit_;
  Listener* listener_ = nullptr;
  Fd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> stopping_ = false;
  bool ready_ = false;

  std::mutex mutex_;
  std::unique_ptr<FramedSocket> socket_;

  std::optional<Background> attendant_;
  std::optional<Background> sweeper_;
};

}  // namespace

std::unique_ptr<Launcher> MakeHostLauncher(const Path& folder, const v1::NodeSpec& node,
                                           OutputLimits limits, std::vector<uint32_t> gpu_indexes,
                                           bool keeper_is_unit) {
  return std::make_unique<HostLauncher>(folder, node, limits, std::move(gpu_indexes),
                                        keeper_is_unit);
}

}  // namespace berth
