// Whatever may block, such as opening a file that a job names, is done by a helper: a forked copy
// of the keeper, which can be seen in `ps` and killed.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "base/files.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// In the helper: what it has of the keeper.
struct HelperContext {
  void Tell(const agent::HelperNews& news) const;
  void WaitFor(const std::string& what) const;
  void Succeed() const;
  void Fail(v1::StartError error, std::string_view message) const;

  int socket = -1;
  std::vector<int> descriptors;  // Those of its plan, under new numbers.
};

struct HelperPlan {
  const char* name = "";         // For `ps`; at most 15 characters.
  std::vector<int> descriptors;  // It has no others, and its standard three are /dev/null.
  std::vector<int> entrances;    // See Enclosure.
  std::function<void(const HelperContext&)> work;
};

class Helpers;

// In the keeper. Nothing here blocks. Destruction kills it.
class Helper {
 public:
  Helper(Helpers& all, pid_t pid, Fd socket) : all_(all), pid_(pid), socket_(std::move(socket)) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper();

  bool is_alive() const;
  // The latest that it has told.
  const agent::HelperNews& Hear();

 private:
  Helpers& all_;
  pid_t pid_;
  Fd socket_;
  agent::HelperNews news_;
};

class Helpers {
 public:
  // News from a helper wakes the set `epoll`, with a null `data.ptr`.
  explicit Helpers(int epoll) : epoll_(epoll) {}

  // It has a session of its own, and no signal but SIGKILL ends it.
  Result<std::unique_ptr<Helper>> Start(const HelperPlan& plan);
  // False if that process was no helper.
  bool OnExit(pid_t pid) { return pids_.erase(pid) > 0; }
  // Of those that have not been reaped.
  const std::set<pid_t>& pids() const { return pids_; }

 private:
  friend class Helper;

  int epoll_;
  std::set<pid_t> pids_;
};

}  // namespace berth
