#include "server/jobs/wait.h"

#include "auth/permissions.h"
#include "base/os/system.h"
#include "server/long_running_calls.h"
#include "views/watch/follower.h"
#include "views/watch/job_counter.h"

namespace berth {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(100);
// With more jobs than this still queued, the end is far off, so rows are read in batches.
constexpr int64_t kLongQueue = 100;
constexpr Duration kBatchInterval = std::chrono::milliseconds(10);

class WaitSource final : public Source<v1::WaitResponse> {
 public:
  WaitSource(Server& server, uint64_t sequence, JobCounter counter, Waker wake)
      : server_(server), counter_(std::move(counter)), wake_(std::move(wake)) {
    FollowFrom(sequence);
  }

  Result<PullResult> Next(v1::WaitResponse& response) override {
    const SteadyTime now = SteadyNow();
    if (now < next_batch_) {
      wake_(next_batch_ - now);
      return PullResult::kNothingYet;
    }
    ASSIGN_OR_RETURN(const Rows rows, counter_.IsSettled() ? Rows() : follower_->Next());
    for (const auto& row : rows) {
      if (!counter_.IsSettled()) counter_.Apply(*row);
      changed_ = true;
    }
    if (!rows.empty() && counter_.IsSettled()) RETURN_IF_ERROR(IncludeRetries());
    *response.mutable_counts() = counter_.counts();
    response.set_unneeded(counter_.unneeded());
    response.set_done(counter_.IsSettled());
    if (response.done()) return PullResult::kLastMessage;

    if (rows.empty() && counter_.counts().queued() > kLongQueue) next_batch_ = now + kBatchInterval;
    if (changed_ && now >= next_progress_) {
      changed_ = false;
      next_progress_ = now + kProgressInterval;
      return PullResult::kMessage;
    }
    if (changed_) wake_(rows.empty() ? next_progress_ - now : Duration(0));
    return PullResult::kNothingYet;
  }

 private:
  void FollowFrom(uint64_t sequence) {
    follower_.emplace(server_.feed(), server_.views(), counter_.topic(), sequence,
                      [wake = wake_] { wake({}); });
  }

  // Called when all jobs have settled. If some were retried during the wait, waits for the retries
  // too.
  Status IncludeRetries() {
    const v1::JobCounts& counts = counter_.counts();
    if (counts.failed() + counts.rejected() + counts.preempted() + counts.cancelled() == 0)
      return Ok();
    const auto view = server_.feed().view();
    ASSIGN_OR_RETURN(JobCounter fresh,
                     JobCounter::Start(counter_.selector(), view, server_.views().history(),
                                       /*with_history=*/true));
    if (!fresh.has_retries()) return Ok();
    counter_ = std::move(fresh);
    FollowFrom(view->state.sequence);
    return Ok();
  }

  Server& server_;
  std::optional<Follower> follower_;
  JobCounter counter_;
  Waker wake_;
  bool changed_ = true;
  SteadyTime next_progress_;
  SteadyTime next_batch_;
};

}  // namespace

OpenedSource<v1::WaitResponse> OpenWait(Server& server, const Caller& caller,
                                        const v1::WaitRequest& request, const Waker& wake) {
  const auto view = server.feed().view();
  const History& history = server.views().history();
  ASSIGN_OR_RETURN(
      const Selector selector,
      Selector::Resolve(request.selection(), ViewerOf(view->state, caller), view->state, history));
  RETURN_IF_ERROR(RequireWatch(server, caller, request.selection(), view->state));
  ASSIGN_OR_RETURN(JobCounter counter,
                   JobCounter::Start(selector, view, history, /*with_history=*/true));
  return std::make_unique<WaitSource>(server, view->state.sequence, std::move(counter), wake);
}

}  // namespace berth
