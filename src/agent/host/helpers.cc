#include "agent/host/helpers.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

// Overwrites the command line, or `ps` would show the helper as a second keeper.
void Rename(const char* name) {
  NameThisThread(name);
  const size_t room = ReadFile("/proc/self/cmdline").value_or("").size();
  std::fill_n(program_invocation_name, room, '\0');
  if (room > 0) std::string_view(name).copy(program_invocation_name, room - 1);
}

// Renumbers the descriptors from 3 up, points 0 to 2 at /dev/null, and closes all others.
bool KeepOnly(std::vector<int>& descriptors) {
  const int first = STDERR_FILENO + 1;
  const int end = first + static_cast<int>(descriptors.size());
  for (int& fd : descriptors) fd = fcntl(fd, F_DUPFD_CLOEXEC, end);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (int standard = 0; standard < first; ++standard) dup2(nothing, standard);
  for (int to = first; int& fd : descriptors) fd = dup3(fd, to++, O_CLOEXEC);
  closefrom(end);
  return std::ranges::min(descriptors) >= 0;
}

[[noreturn]] void BecomeHelper(const HelperPlan& plan, int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  Rename(plan.name);
  HelperContext context{socket, plan.descriptors};
  const auto enter = [](int entrance) { return WriteAll(entrance, "0"); };
  context.descriptors.push_back(socket);
  if (!std::ranges::all_of(plan.entrances, enter) || !KeepOnly(context.descriptors)) {
    context.Fail(v1::START_ERROR_RESOURCES,
                 fmt::format("cannot set up a process ({})", ErrnoText(errno)));
    _exit(1);
  }
  context.socket = context.descriptors.back();
  context.descriptors.pop_back();
  plan.work(context);
  _exit(0);
}

}  // namespace

void HelperContext::Tell(const agent::HelperNews& news) const {
  std::ignore = WriteAll(socket, news.SerializeAsString());
}

void HelperContext::WaitFor(const std::string& what) const {
  agent::HelperNews news;
  news.set_waits_for(Shorten(what, limits::kTextBytes / 2));
  Tell(news);
}

void HelperContext::Succeed() const {
  agent::HelperNews news;
  news.set_succeeded(true);
  Tell(news);
}

void HelperContext::Fail(v1::StartError error, std::string_view message) const {
  agent::HelperNews news;
  news.set_start_error(error);
  news.set_failure(Shorten(message, limits::kTextBytes / 2));
  Tell(news);
}

Helper::~Helper() {
  epoll_ctl(all_.epoll_, EPOLL_CTL_DEL, socket_.get(), nullptr);
  if (!is_alive()) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // The helper may not have its own group yet.
}

bool Helper::is_alive() const { return all_.pids_.contains(pid_); }

const agent::HelperNews& Helper::Hear() {
  constexpr int kSizeOnly = MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC;
  for (ssize_t size = 0; (size = recv(socket_.get(), nullptr, 0, kSizeOnly)) > 0;) {
    std::string bytes(size, '\0');
    recv(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    news_.ParseFromString(bytes);
  }
  return news_;
}

Result<std::unique_ptr<Helper>> Helpers::Start(const HelperPlan& plan) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("cannot make a socket");
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t pid = fork();
  if (pid == 0) BecomeHelper(plan, theirs.get());
  if (pid < 0) return Error(Code::kUnavailable, "cannot start a process ({})", ErrnoText(errno));
  pids_.insert(pid);
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.ptr = nullptr}};
  epoll_ctl(epoll_, EPOLL_CTL_ADD, ours.get(), &event);
  return std::make_unique<Helper>(*this, pid, std::move(ours));
}

}  // namespace berth
