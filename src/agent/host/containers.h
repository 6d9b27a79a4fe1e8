#pragma once

#include <deque>

#include "agent/host/frames.h"
#include "agent/host/output_capture.h"
#include "berth/agent/containers.pb.h"

namespace berth {

// Whether this machine can run containers. The error says what to install.
Status CheckContainerPrograms();

// The keeper's end of the helper of one run; see container_helper.h. Nothing here blocks.
class Containers {
 public:
  struct Answer {
    std::optional<int> index;  // Absent from the first, which says that the images are there.
    agent::FromHelper answer;
  };

  // Its socket joins the set `epoll`, with a null `data.ptr`.
  static Result<std::unique_ptr<Containers>> Open(agent::ContainerPlan plan,
                                                  const OutputCapture& output, int epoll);

  Containers(Fd socket, pid_t helper, int epoll)
      : socket_(std::move(socket)), helper_(helper), epoll_(epoll) {}
  Containers(const Containers&) = delete;
  Containers& operator=(const Containers&) = delete;
  ~Containers();

  // Only after the first answer. `index` is as for ProcessAt.
  void Start(int index);
  bool is_starting() const { return !asked_.empty() && asked_.back(); }

  // Each question gets one, even if the helper dies.
  std::vector<Answer> TakeAnswers();

  // Whether that process was the helper.
  bool OnExit(pid_t pid);

  // Has the helper remove all that it made, once no container is starting. True when it has.
  bool Close();

 private:
  FramedSocket socket_;
  pid_t helper_;  // 0 once it has exited.
  int epoll_;
  std::deque<std::optional<int>> asked_;
};

}  // namespace berth
