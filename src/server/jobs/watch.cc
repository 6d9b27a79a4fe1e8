#include "server/jobs/watch.h"

#include <climits>
#include <deque>

#include "auth/permissions.h"
#include "server/long_running_calls.h"
#include "views/watch/follower.h"
#include "views/watch/job_counter.h"
#include "views/watch/job_events.h"

namespace berth {
namespace {

constexpr int kEventsPerResponse = 1000;
// A watcher with no events is sent a new cursor this often, so that its position does not fall out
// of retention.
constexpr Duration kCursorInterval = std::chrono::seconds(30);

class WatchSource final : public Source<v1::WatchResponse> {
 public:
  WatchSource(Server& server, Selector selector, WatchCursor cursor,
              std::optional<JobCounter> counter, const Waker& wake)
      : selector_(std::move(selector)),
        follower_(server.feed(), server.views(), selector_.topic(), cursor.last_whole_row(),
                  [wake] { wake({}); }),
        counter_(std::move(counter)),
        wake_(wake),
        cursor_(cursor) {}

  Result<PullResult> Next(v1::WatchResponse& response) override {
    if (rows_.empty()) {
      ASSIGN_OR_RETURN(const Rows rows, follower_.Next());
      rows_.assign(rows.begin(), rows.end());
    }
    const bool caught_up = rows_.empty();
    while (!rows_.empty() && Take(*rows_.front(), response)) rows_.pop_front();
    if (rows_.empty()) cursor_ = std::max(cursor_, WatchCursor{follower_.position()});
    response.set_cursor(cursor_.ToString());
    if (caught_up && counter_ && counter_->IsSettled()) return PullResult::kLastMessage;

    if (!sent_ || !response.events().empty() || (caught_up && cursor_ != *sent_)) {
      sent_ = cursor_;
      return PullResult::kMessage;
    }
    wake_(caught_up ? kCursorInterval : Duration(0));
    return PullResult::kNothingYet;
  }

 private:
  // Adds the row's events to the response. Returns false if the response filled up first.
  bool Take(const Row& row, v1::WatchResponse& response) {
    RowPosition from;
    if (cursor_.row == row.sequence)
      from = {static_cast<int>(std::min<uint32_t>(cursor_.event, INT_MAX)), cursor_.job.number};
    const bool fitted = ForEachChange(row, selector_, from, [&](const JobChange& change) {
      const WatchCursor place = WatchCursor::After(row, change);
      if (place <= cursor_ || change.event.has_notice()) return true;
      if (response.events_size() == kEventsPerResponse) return false;
      cursor_ = place;
      v1::JobEvent& event = *response.add_events();
      DescribeChange(change, event);
      event.set_cursor(place.ToString());
      return true;
    });
    if (fitted && counter_) counter_->Apply(row);
    return fitted;
  }

  Selector selector_;
  Follower follower_;
  std::optional<JobCounter> counter_;
  Waker wake_;
  std::deque<std::shared_ptr<const Row>> rows_;
  WatchCursor cursor_;
  std::optional<WatchCursor> sent_;
};

// Without a cursor, a watch of ids or of a job set starts at their oldest retained event, and any
// other watch starts now. The log has the rows after `cut`, up to `last`.
Result<WatchCursor> ChooseStart(const v1::WatchRequest& request, const Selector& selector,
                                uint64_t cut, uint64_t last) {
  if (request.cursor().empty()) {
    const bool from_oldest =
        !request.selection().ids().empty() || !request.selection().job_set().empty();
    return WatchCursor{from_oldest ? std::max(selector.submitted_after(), cut) : last};
  }
  ASSIGN_OR_RETURN(const WatchCursor cursor, WatchCursor::Parse(request.cursor()));
  if (cursor.row > last) {
    return Error(Code::kOutOfRange, "cursor: {} is beyond the end of the log", request.cursor());
  }
  if (cursor.last_whole_row() < cut) {
    return Error(Code::kOutOfRange, "cursor: the events after {} are past retention",
                 request.cursor());
  }
  return cursor;
}

}  // namespace

OpenedSource<v1::WatchResponse> OpenWatch(Server& server, const Caller& caller,
                                          const v1::WatchRequest& request, const Waker& wake) {
  if (!request.selection().gang().empty())
    return Invalid("selection.gang: events do not name gangs; watch the members by their ids");
  const uint64_t cut = server.feed().cut();
  const auto view = server.feed().view();
  const History& history = server.views().history();
  ASSIGN_OR_RETURN(
      Selector selector,
      Selector::Resolve(request.selection(), ViewerOf(view->state, caller), view->state, history));
  RETURN_IF_ERROR(RequireWatch(server, caller, request.selection(), view->state));
  ASSIGN_OR_RETURN(const WatchCursor start,
                   ChooseStart(request, selector, cut, view->state.sequence));
  std::optional<JobCounter> counter;
  if (request.until_idle()) {
    ASSIGN_OR_RETURN(counter, JobCounter::Start(selector.WithoutStateFilters(), view, history,
                                                /*with_history=*/false));
  }
  return std::make_unique<WatchSource>(server, std::move(selector), start, std::move(counter),
                                       wake);
}

}  // namespace berth
