#include "api/native/calls.h"
#include "base/system.h"
#include "server/permissions.h"
#include "views/follower.h"
#include "views/tally.h"

namespace berth::native {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(100);
// While so many jobs wait, the end is far off, and rows are taken in batches.
constexpr int64_t kLongQueue = 100;
constexpr Duration kBatchInterval = std::chrono::milliseconds(10);

class WaitSource final : public Source<v1::WaitResponse> {
 public:
  WaitSource(Server& server, const Topic& topic, uint64_t sequence, Tally tally, const Waker& wake)
      : follower_(server.feed(), server.views(), topic, sequence, [wake] { wake({}); }),
        tally_(std::move(tally)),
        wake_(wake) {}

  Result<Pulled> Next(v1::WaitResponse& response) override {
    const SteadyTime now = SteadyNow();
    if (now < next_batch_) {
      wake_(next_batch_ - now);
      return Pulled::kNothingYet;
    }
    ASSIGN_OR_RETURN(const Rows rows, tally_.IsSettled() ? Rows() : follower_.Next());
    for (const auto& row : rows) {
      if (!tally_.IsSettled()) tally_.Apply(*row);
      changed_ = true;
    }
    *response.mutable_counts() = tally_.counts();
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
  Follower follower_;
  Tally tally_;
  Waker wake_;
  bool changed_ = true;
  SteadyTime next_progress_;
  SteadyTime next_batch_;
};

}  // namespace

OpenedSource<v1::WaitResponse> Wait(Server& server, const Caller& caller,
                                    const v1::WaitRequest& request, const Waker& wake) {
  const auto view = server.feed().view();
  const History& history = server.views().history();
  ASSIGN_OR_RETURN(
      const Selector selector,
      Selector::Resolve(request.selection(), ViewerOf(view->state, caller), view->state, history));
  ASSIGN_OR_RETURN(Tally tally, Tally::Start(selector, view, history, /*with_history=*/true));
  return std::make_unique<WaitSource>(server, selector.topic(), view->state.sequence,
                                      std::move(tally), wake);
}

}  // namespace berth::native
