#include "api/native/wait.h"

#include "base/system.h"
#include "server/lasting_calls.h"
#include "server/permissions.h"
#include "views/follower.h"
#include "views/tally.h"

namespace berth {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(100);
// With more jobs than this still queued, the end is far off, so rows are read in batches.
constexpr int64_t kLongQueue = 100;
constexpr Duration kBatchInterval = std::chrono::milliseconds(10);

class WaitSource final : public Source<v1::WaitResponse> {
 public:
  WaitSource(Server& server, uint64_t sequence, Tally tally, Waker wake)
      : server_(server), tally_(std::move(tally)), wake_(std::move(wake)) {
    FollowFrom(sequence);
  }

  Result<Pulled> Next(v1::WaitResponse& response) override {
    const SteadyTime now = SteadyNow();
    if (now < next_batch_) {
      wake_(next_batch_ - now);
      return Pulled::kNothingYet;
    }
    ASSIGN_OR_RETURN(const Rows rows, tally_.IsSettled() ? Rows() : follower_->Next());
    for (const auto& row : rows) {
      if (!tally_.IsSettled()) tally_.Apply(*row);
      changed_ = true;
    }
    if (!rows.empty() && tally_.IsSettled()) RETURN_IF_ERROR(IncludeRetries());
    *response.mutable_counts() = tally_.counts();
    response.set_unneeded(tally_.unneeded());
    response.set_done(tally_.IsSettled());
    if (response.done()) return Pulled::kLastMessage;

    if (rows.empty() && tally_.counts().queued() > kLongQueue) next_batch_ = now + kBatchInterval;
    if (changed_ && now >= next_progress_) {
      changed_ = false;
      next_progress_ = now + kProgressInterval;
      return Pulled::kMessage;
    }
    if (changed_) wake_(rows.empty() ? next_progress_ - now : Duration(0));
    return Pulled::kNothingYet;
  }

 private:
  void FollowFrom(uint64_t sequence) {
    follower_.emplace(server_.feed(), server_.views(), tally_.topic(), sequence,
                      [wake = wake_] { wake({}); });
  }

  // Called when all jobs have settled. If some were retried during the wait, waits for the retries
  // too.
  Status IncludeRetries() {
    const v1::JobCounts& counts = tally_.counts();
    if (counts.failed() + counts.rejected() + counts.preempted() + counts.cancelled() == 0)
      return Ok();
    const auto view = server_.feed().view();
    ASSIGN_OR_RETURN(Tally fresh, Tally::Start(tally_.selector(), view, server_.views().history(),
                                               /*with_history=*/true));
    if (!fresh.has_retries()) return Ok();
    tally_ = std::move(fresh);
    FollowFrom(view->state.sequence);
    return Ok();
  }

  Server& server_;
  std::optional<Follower> follower_;
  Tally tally_;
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
  ASSIGN_OR_RETURN(Tally tally, Tally::Start(selector, view, history, /*with_history=*/true));
  return std::make_unique<WaitSource>(server, view->state.sequence, std::move(tally), wake);
}

}  // namespace berth
