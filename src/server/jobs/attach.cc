#include "server/jobs/attach.h"

#include <csignal>
#include <future>

#include "auth/permissions.h"
#include "base/os/system.h"
#include "model/agent_protocol.h"
#include "model/validation/names.h"
#include "server/long_running_calls.h"
#include "views/queries/selector.h"

namespace berth {
namespace {

constexpr size_t kMaxInputBytes = 1 * kMiB;
constexpr Duration kAttachTimeout = std::chrono::seconds(30);

Status ValidateAttach(const v1::TalkRequest& request) {
  if (request.input().size() > kMaxInputBytes)
    return Invalid("input: it is above the limit of 1Mi");
  if (request.ByteSizeLong() > limits::kSpecBytes) return Invalid("start: it is too large");
  if (request.signal() < 0 || request.signal() >= NSIG)
    return Invalid("signal: {} is not one", request.signal());
  if (request.session().empty() && (request.has_start() || request.has_position()))
    return Invalid("session: it is needed with `start` and `position`");
  for (const std::string& word : request.start().command())
    RETURN_IF_ERROR(Within("command", ValidateWord(word)));
  for (const std::string& variable : request.start().env())
    RETURN_IF_ERROR(Within("env", ValidateVariable(variable)));
  return Within("session", ValidateText(request.session()));
}

class AttachSource final : public Source<v1::TalkResponse> {
 public:
  // For an answer that the server gives itself, without asking a node.
  explicit AttachSource(v1::TalkResponse response) {
    agent::OutputChunk chunk;
    *chunk.mutable_talk() = std::move(response);
    promise_->set_value(std::move(chunk));
  }

  AttachSource(AgentConnections& connections, ConnectionId connection, agent::ServerMessage message,
               const Waker& wake)
      : connections_(&connections), wake_(wake) {
    id_ = connections.SendRequest(connection, std::move(message),
                                  [promise = promise_, wake](Result<agent::OutputChunk> chunk) {
                                    promise->set_value(std::move(chunk));
                                    wake({});
                                  });
  }

  ~AttachSource() override {
    if (connections_ != nullptr) connections_->ForgetRequest(id_);
  }

  Result<PullResult> Next(v1::TalkResponse& response) override {
    if (answer_.wait_for(Duration()) != std::future_status::ready) {
      const Duration left = due_ - SteadyNow();
      if (left <= Duration()) return Error(Code::kUnavailable, "the job's node does not answer");
      wake_(left);
      return PullResult::kNothingYet;
    }
    ASSIGN_OR_RETURN(agent::OutputChunk chunk, answer_.get());
    if (!chunk.error().empty()) return Error(Code::kFailedPrecondition, "{}", chunk.error());
    response = std::move(*chunk.mutable_talk());
    return PullResult::kLastMessage;
  }

 private:
  using Promise = std::promise<Result<agent::OutputChunk>>;

  AgentConnections* connections_ = nullptr;
  Waker wake_;
  uint64_t id_ = 0;
  std::shared_ptr<Promise> promise_ = std::make_shared<Promise>();
  std::future<Result<agent::OutputChunk>> answer_ = promise_->get_future();
  SteadyTime due_ = SteadyNow() + kAttachTimeout;
};

}  // namespace

OpenedSource<v1::TalkResponse> OpenAttach(Server& server, const Caller& caller,
                                          const v1::TalkRequest& request, const Waker& wake) {
  RETURN_IF_ERROR(ValidateAttach(request));
  const auto view = server.feed().view();
  ASSIGN_OR_RETURN(const FoundJob found,
                   FindJob(request.id(), view->state, server.views().history()));
  RETURN_IF_ERROR(CheckOwns(caller, found.job, "enter it"));
  RETURN_IF_ERROR(found.ExpectOne());
  const Job& job = found.job;
  Require(server, caller, [job](const State& /*state*/, const Caller& now) {
    return CheckOwns(now, job, "enter it");
  });
  const v1::Run* run = job.LiveRun();
  if (run == nullptr || (request.run() != 0 && request.run() != run->number())) {
    v1::TalkResponse response;
    response.set_is_over(HasEnded(job.state) || request.run() != 0);
    if (response.is_over()) response.set_run(job.runs().size());
    return std::make_unique<AttachSource>(std::move(response));
  }
  if (!job.needs().of_node.launched_by().empty())
    return Error(Code::kFailedPrecondition, "{} has no agent that could reach it", run->node());
  agent::ServerMessage message;
  *message.mutable_talk()->mutable_id() = ToMessage({job.id(), run->number()});
  *message.mutable_talk()->mutable_request() = request;
  return std::make_unique<AttachSource>(server.connections(),
                                        view->presence.Of(job.progress().node_id()).connection,
                                        std::move(message), wake);
}

}  // namespace berth
