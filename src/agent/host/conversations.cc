#include "agent/host/conversations.h"

#include <unistd.h>

#include <csignal>

#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr Duration kLongestSilence = std::chrono::seconds(30);
constexpr Duration kLongestAnswerDelay = std::chrono::seconds(10);
constexpr size_t kMostSessions = 32;
constexpr size_t kMostQuestions = 4 * kMostSessions;
constexpr size_t kMostUnread = 512 * kKiB;

}  // namespace

// A session's stdout or stderr. It is read only as fast as the client asks for it, and data is kept
// until the client has confirmed it, so that a request can be repeated.
class Conversations::Outlet {
 public:
  Outlet(Fd fd, int epoll) : fd_(std::move(fd), epoll) {}

  // Discards the data before `offset`, and puts what follows in `data`. Returns true if the pipe
  // has no more for now.
  bool Read(int64_t offset, std::string& data) {
    const size_t heard = std::clamp<int64_t>(offset - offset_, 0, std::ssize(unread_));
    unread_.erase(0, heard);
    offset_ += static_cast<int64_t>(heard);
    std::array<char, 64 * kKiB> buffer;
    ssize_t length = 1;
    while (unread_.size() < kMostUnread &&
           (length = read(fd_.get(), buffer.data(), buffer.size())) > 0)
      unread_.append(buffer.data(), length);
    data = unread_;
    return length <= 0;
  }

 private:
  WatchedFd fd_;
  std::string unread_;
  int64_t offset_ = 0;
};

class Conversations::Session {
 public:
  Session(pid_t pid, Fd input, Fd out, Fd err, int epoll)
      : pid(pid), input(std::move(input), epoll), out_(std::move(out), epoll) {
    if (err) err_.emplace(std::move(err), epoll);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { HangUp(); }

  void Signal(int signal) const {
    // The process may not have its own group yet.
    if (!exit_code && kill(-pid, signal) != 0) kill(pid, signal);
  }

  // SIGHUP comes first, because a shell that is quick enough forwards it to its own jobs.
  void HangUp() const {
    Signal(SIGHUP);
    Signal(SIGKILL);
  }

  // Returns false if there is neither new output nor an exit.
  bool Read(const v1::OutputPosition& from, v1::TalkResponse& response) {
    bool drained = out_.Read(from.stdout_offset(), *response.mutable_stdout_data());
    if (err_)
      drained = err_->Read(from.stderr_offset(), *response.mutable_stderr_data()) && drained;
    if (exit_code && drained) response.set_exit_code(*exit_code);
    return exit_code || !response.stdout_data().empty() || !response.stderr_data().empty();
  }

  pid_t pid;
  Inlet input;
  std::optional<int> exit_code;
  Status fault;
  SteadyTime heard_at = SteadyNow();

 private:
  Outlet out_;
  std::optional<Outlet> err_;
};

Conversations::Conversations(Parts parts, Fd input) : parts_(std::move(parts)) {
  if (input) input_.emplace(std::move(input), parts_.epoll);
}

Conversations::~Conversations() = default;

Status Conversations::Open(const v1::TalkRequest& request) {
  if (sessions_.size() >= kMostSessions)
    std::erase_if(sessions_, [](const auto& entry) { return entry.second->exit_code.has_value(); });
  if (sessions_.size() >= kMostSessions)
    return Invalid("the job has been entered {} times at once, which is the limit", kMostSessions);
  Ends in;
  Ends out;
  Ends err;
  std::array<int, 3> theirs{};
  if (request.start().with_terminal()) {
    ASSIGN_OR_RETURN(out, OpenTerminal(parts_.account, request.terminal()));
    in.ours = Duplicate(out.ours.get());
    theirs.fill(out.theirs.get());
  } else {
    ASSIGN_OR_RETURN(in, OpenPipe(parts_.account, Flow::kToJob));
    ASSIGN_OR_RETURN(out, OpenPipe(parts_.account, Flow::kFromJob));
    ASSIGN_OR_RETURN(err, OpenPipe(parts_.account, Flow::kFromJob));
    theirs = {in.theirs.get(), out.theirs.get(), err.theirs.get()};
  }
  ASSIGN_OR_RETURN(const pid_t pid, parts_.start(request.start(), theirs));
  sessions_[request.session()] = std::make_unique<Session>(
      pid, std::move(in.ours), std::move(out.ours), std::move(err.ours), parts_.epoll);
  return Ok();
}

void Conversations::Hear(const agent::Talk& talk) {
  const v1::TalkRequest& request = talk.request();
  const SteadyTime now = SteadyNow();
  Question& question = questions_.emplace_back(
      Question{talk, questions_.size() < kMostQuestions ? now + kLongestAnswerDelay : now});
  if (request.session().empty()) {
    if (request.signal() != 0) parts_.signal(request.signal());
    return;
  }
  if (request.has_start() && !sessions_.contains(request.session())) question.fault = Open(request);
  const auto session = sessions_.find(request.session());
  if (session == sessions_.end()) return;
  session->second->heard_at = now;
  if (request.signal() != 0) session->second->Signal(request.signal());
}

void Conversations::OnExit(pid_t pid, int exit_code, const Status& fault) {
  for (const auto& [name, session] : sessions_) {
    if (session->pid != pid || session->exit_code) continue;
    session->exit_code = exit_code;
    session->fault = fault;
  }
}

void Conversations::HangUp() {
  for (const auto& [name, session] : sessions_) session->HangUp();
}

Result<bool> Conversations::Answer(const v1::TalkRequest& request, v1::TalkResponse& response) {
  const auto found = sessions_.find(request.session());
  if (found == sessions_.end() && !request.session().empty())
    return Invalid("the process was killed, because nobody talked to it for too long");
  Session* session = found != sessions_.end() ? found->second.get() : nullptr;
  if (session != nullptr) RETURN_IF_ERROR(session->fault);
  if (session == nullptr && !input_)
    return request.input().empty() ? Result<bool>(true) : Invalid("the job takes no input");
  Inlet& input = session != nullptr ? session->input : *input_;
  const bool taken = input.Take(request);
  response.set_input_offset(input.taken());
  return session != nullptr && request.has_position() ? session->Read(request.position(), response)
                                                      : taken;
}

void Conversations::Advance(SteadyTime now, bool is_over, agent::FromKeeper& outbox) {
  if (input_) input_->Pump();
  std::erase_if(sessions_,
                [&](const auto& entry) { return now >= entry.second->heard_at + kLongestSilence; });
  for (const auto& [name, session] : sessions_) session->input.Pump();
  std::erase_if(questions_, [&](const Question& question) {
    agent::OutputChunk answer;
    v1::TalkResponse& response = *answer.mutable_talk();
    const Result<bool> ready =
        question.fault.ok() ? Answer(question.talk.request(), response) : question.fault;
    if (!ready.value_or(true) && now < question.due && !is_over) return false;
    answer.set_request_id(question.talk.request_id());
    answer.set_error(ToValidUtf8(MessageOf(ready.status())));
    response.set_run(question.talk.id().run());
    response.set_is_over(is_over);
    *outbox.add_answers() = std::move(answer);
    return true;
  });
}

std::optional<SteadyTime> Conversations::deadline() const {
  std::optional<SteadyTime> next;
  for (const Question& question : questions_) next = Earlier(next, question.due);
  for (const auto& [name, session] : sessions_)
    next = Earlier(next, session->heard_at + kLongestSilence);
  return next;
}

}  // namespace berth
