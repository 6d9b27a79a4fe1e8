#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "agent/host/inlet.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// All that Talk does for one run: its input, and the further processes that are started inside it.
// Nothing here blocks.
class Conversations {
 public:
  struct Parts {
    const Account& account;
    int epoll;
    // Starts a process in the run, with these as its stdin, stdout and stderr.
    std::function<Result<pid_t>(const v1::TalkRequest::Start&, std::array<int, 3>)> start;
    // To the run's own processes.
    std::function<void(int)> signal;
  };

  // `input` is the keeper's end of the run's stdin, if it has one.
  Conversations(Parts parts, Fd input);
  ~Conversations();

  void Hear(const agent::Talk& talk);
  // `fault` is set if it could not be started.
  void OnExit(pid_t pid, int exit_code, const Status& fault);
  // Kills the further processes.
  void HangUp();
  // Moves data, and adds the answers that are due. Once the run is over, all are.
  void Advance(SteadyTime now, bool is_over, agent::FromKeeper& outbox);
  std::optional<SteadyTime> deadline() const;

 private:
  class Outlet;
  class Session;

  struct Question {
    agent::Talk talk;
    SteadyTime due;
    Status fault;
  };

  Status Open(const v1::TalkRequest& request);
  // False if it is worth waiting for more.
  Result<bool> Answer(const v1::TalkRequest& request, v1::TalkResponse& response);

  Parts parts_;
  std::optional<Inlet> input_;
  std::map<std::string, std::unique_ptr<Session>> sessions_;
  std::list<Question> questions_;
};

}  // namespace berth
