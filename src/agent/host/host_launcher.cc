#include "agent/host/host_launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include "agent/host/frames.h"
#include "agent/host/output_files.h"
#include "agent/host/sandboxes.h"
#include "base/background.h"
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
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

  const std::array<const char*, 4> arguments = {"berth", "keeper", folder.c_str(), nullptr};
  const std::array<char*, 1> environment{};
  pid_t pid = 0;
  errno = posix_spawn(&pid, "/proc/self/exe", &files, &attributes,
                      const_cast<char* const*>(arguments.data()), environment.data());
  const Status spawned = errno == 0 ? Ok() : SystemError("cannot start the keeper");
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  RETURN_IF_ERROR(spawned);

  int status = 0;
  waitpid(pid, &status, 0);
  if (status == 0) return Ok();
  return Error(Code::kUnavailable, "cannot start the keeper: {}", Trim(ReadFile(log).value_or("")));
}

class HostLauncher final : public Launcher {
 public:
  HostLauncher(Path folder, v1::NodeSpec node, OutputLimits limits)
      : folder_(std::move(folder)), node_(std::move(node)), limits_(limits) {}

  ~HostLauncher() override {
    stopping_ = true;
    eventfd_write(wake_.get(), 1);
  }

  void Start(Listener& listener) override {
    listener_ = &listener;
    attendant_.emplace("berth-host", [this] {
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
      return std::clamp<Duration>(limits_.age / 4, std::chrono::milliseconds(100),
                                  std::chrono::hours(1));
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

  agent::OutputChunk ReadOutput(const agent::ReadOutput& request) override {
    agent::OutputChunk chunk;
    const auto read = [&](Stream stream, int64_t offset) -> Result<OutputPiece> {
      const Path file = OutputFile(folder_, FromMessage(request.id()), stream);
      if (request.has_tail_lines()) {
        ASSIGN_OR_RETURN(offset, FindLastLines(file, request.tail_lines()));
      }
      if (request.since_time_us() != 0) {
        ASSIGN_OR_RETURN(const int64_t since,
                         FindOutputSince(file, FromMicros(request.since_time_us())));
        offset = std::max(offset, since);
      }
      ASSIGN_OR_RETURN(OutputPiece piece, ReadOutputFile(file, offset));
      if (!request.with_times()) return piece;
      v1::OutputTimes& times = *chunk.mutable_times();
      for (const Mark& mark : ReadMarks(file, offset, piece.next)) {
        v1::OutputMark& out =
            stream == Stream::kStdout ? *times.add_stdout_marks() : *times.add_stderr_marks();
        out.set_offset(std::max<int64_t>(mark.offset - offset, 0));
        out.set_write_time_us(mark.time_us);
      }
      return piece;
    };
    Result<OutputPiece> out = read(Stream::kStdout, request.position().stdout_offset());
    Result<OutputPiece> err = read(Stream::kStderr, request.position().stderr_offset());
    if (!out.ok() || !err.ok()) {
      chunk.set_error(ToValidUtf8(MessageOf(out.ok() ? err.status() : out.status())));
      return chunk;
    }
    chunk.set_stdout_data(std::move(out->data));
    chunk.set_stderr_data(std::move(err->data));
    chunk.mutable_position()->set_stdout_offset(out->next);
    chunk.mutable_position()->set_stderr_offset(err->next);
    return chunk;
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
      RETURN_IF_ERROR(StartKeeper(folder_));
      fd = ConnectToKeeper(folder_);
      RETURN_IF_ERROR(fd.status());
    }
    agent::ToKeeper first;
    first.mutable_settings()->set_protocol_version(kKeeperProtocolVersion);
    first.mutable_settings()->set_node_name(node_.name());
    first.mutable_settings()->set_output_bytes_per_run(limits_.bytes_per_run);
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
      inventory.nodes[0].set_limits_not_enforced(message.inventory().limits_not_enforced());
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
    return Ok();
  }

  Path folder_;
  v1::NodeSpec node_;
  OutputLimits limits_;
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
                                           OutputLimits limits) {
  return std::make_unique<HostLauncher>(folder, node, limits);
}

}  // namespace berth
