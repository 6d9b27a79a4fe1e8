#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "cli/command.h"
#include "cli/job_output.h"
#include "cli/stop_signal.h"
#include "cli/submission.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

constexpr int kTimedOut = 124;
constexpr int kBerthFailed = 125;
constexpr int kSignalled = 128;
constexpr Duration kPatience = std::chrono::seconds(3);
constexpr Duration kQuietWait = std::chrono::seconds(2);

// While the output is followed: says why the job waits, and cancels it on a signal.
class Attendant {
 public:
  Attendant(StopSignal& stop, const Endpoint& server)
      : stop_(stop), client_(server), thread_([this] { Loop(); }) {}
  ~Attendant() {
    stop_.Raise(Ok());
    thread_.join();
  }

  void SetJob(const std::string& id) { submitted_.set_value(id); }
  int signal() const { return signal_; }

 private:
  void Loop() {
    client_.set_time_limit(kPatience);
    while (true) {
      const auto cause = stop_.Await(kQuietWait);
      if (!cause) {
        ExplainWait();
      } else if (cause->signal == 0) {
        return;
      } else if (signal_.exchange(cause->signal) != 0 || !Cancel() || cause->signal == SIGPIPE) {
        _exit(kSignalled + cause->signal);
      }
    }
  }

  bool HasJob(Duration patience) {
    if (job_.wait_for(patience) == std::future_status::ready) id_ = job_.get();
    return !id_.empty();
  }

  void ExplainWait() {
    if (!HasJob({})) return;
    v1::GetJobRequest request;
    request.set_id(id_);
    const auto job = client_.GetJob(request);
    if (job.ok() && job->state() == v1::JOB_STATE_QUEUED &&
        std::exchange(reason_, job->reason()) != reason_) {
      Note(fmt::format("job {} is waiting: {}", id_, reason_));
    }
  }

  bool Cancel() {
    if (!HasJob(kPatience)) {
      Note("the server does not answer; the job may still be accepted");
      return false;
    }
    v1::CancelRequest request;
    request.mutable_selection()->add_ids(id_);
    request.set_reason("interrupted");
    Status status = client_.Cancel(request).status();
    // The connection may date from before a restart of the server.
    if (status.code() == Code::kUnavailable) status = client_.Cancel(request).status();
    const char* hint = signal_ == SIGPIPE ? ", because nobody reads its output"
                                          : "; interrupt again to leave at once";
    Note(status.ok() ? fmt::format("cancelling job {}{}", id_, hint)
                     : fmt::format("job {} is not cancelled: {}", id_, MessageOf(status)));
    return status.ok();
  }

  StopSignal& stop_;
  Client client_;
  std::promise<std::string> submitted_;
  std::shared_future<std::string> job_ = submitted_.get_future();
  std::string id_;
  std::string reason_;
  std::atomic<int> signal_ = 0;
  std::thread thread_;
};

// Says what the code alone would not.
int ExitCodeOf(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return 0;
  const v1::Cause cause =
      job.runs().empty() ? v1::CAUSE_STOPPED : job.runs().rbegin()->end().cause();
  if (job.state() == v1::JOB_STATE_FAILED && cause == v1::CAUSE_EXITED) return job.exit_code();
  Note(fmt::format("job {}: {}", job.short_id(), job.reason()));
  if (job.state() == v1::JOB_STATE_CANCELLED || job.state() == v1::JOB_STATE_PREEMPTED)
    return job.exit_code() != 0 ? job.exit_code() : kSignalled + SIGTERM;
  if (cause == v1::CAUSE_TIMED_OUT) return kTimedOut;
  if (cause == v1::CAUSE_OUT_OF_MEMORY) return kSignalled + SIGKILL;
  return job.exit_code() != 0 ? job.exit_code() : kBerthFailed;
}

class RunCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "run [flags] -- COMMAND [ARGUMENT...]",
        .about =
            "Submits a command, shows its output, and exits with its code: 128 + the signal if "
            "one\n"
            "killed it, 124 if it timed out, and 125 if berth itself failed. Ctrl-C cancels the "
            "job;\n"
            "a lost connection does not. The job has no input.",
        .examples =
            "berth run -- make -j8\nberth run --cpus 8 --memory 16G --time 1h -- ./simulate --fine",
        .operands = Operands::kLast,
        .failure_code = kBerthFailed};
  }

  Options options() override { return Join({JobOptions(checked_), ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.empty() && !flags.Has("image")) return Misuse("name a command after --");
    Drafts drafts = DraftCommand(flags.operands);
    ASSIGN_OR_RETURN(const v1::SubmitRequest request, PrepareRequest(drafts, flags));
    ASSIGN_OR_RETURN(Client client, Connect());
    StopSignal stop(/*on_closed_pipe=*/true);
    Attendant attendant(stop, client.endpoint());
    ASSIGN_OR_RETURN(const auto response, SubmitDrafts(client, request, drafts));
    const std::string& id = response.jobs(0).short_id();
    attendant.SetJob(id);

    const IndexRanges array = ArrayOf(request.jobs(0));
    const bool is_array = !array.empty();
    int first_failure = 0;
    for (const JobRange& members : MembersOf(0, array)) {
      for (uint32_t i = 0; i < members.count; ++i) {
        v1::LogsRequest logs;
        logs.set_id(is_array ? fmt::format("{}_{}", id, members.At(i).index) : id);
        logs.set_run(1);
        ASSIGN_OR_RETURN(const v1::Job job,
                         FollowJob(client, logs, is_array ? logs.id() + ": " : ""));
        if (attendant.signal() != 0) return kSignalled + attendant.signal();
        if (const int code = ExitCodeOf(job); first_failure == 0) first_failure = code;
      }
    }
    return first_failure;
  }

 private:
  Draft checked_;  // The flags are applied to it only to find their errors early.
};

}  // namespace

std::unique_ptr<Command> MakeRun() { return std::make_unique<RunCommand>(); }

}  // namespace berth::cli
