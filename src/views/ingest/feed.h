// The feed, through which every reader gets at committed state and events.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "berth/stored/events.pb.h"
#include "model/view.h"
#include "store/log.h"

namespace berth {

// One committed row of the log, decoded. `bytes` is its serialized size.
struct Row {
  uint64_t sequence = 0;
  size_t bytes = 0;
  stored::LogRow content;
};
using Rows = std::vector<std::shared_ptr<const Row>>;

// The rows that a subscriber wants to hear of: those about the submissions in `numbers`; if that is
// empty, those about `job_set`; and if that is empty too, all rows.
struct Topic {
  std::vector<uint64_t> numbers;
  std::string job_set;
};

// Gives access to all that has been committed: the latest view, and the rows of the log. The newest
// rows are cached in memory, and older ones are read from the log. Nothing is published before its
// commit, so no reader can see what is not on disk.
//
// Thread-safe. The log must outlive the feed, and the feed its subscriptions.
class Feed {
 public:
  // Tracks whether rows about a topic have been published. It stores only the number of the first
  // such row, so a slow subscriber costs no memory.
  class Subscription {
   public:
    struct Notification {
      std::optional<uint64_t> first;  // The first row about the topic since the previous Take.
      uint64_t last = 0;              // The last row of the log.
    };

    // `wake` is called when a row about the topic is published, at most once between two calls of
    // Take. It runs under the feed's lock, so it must be quick and must not call the feed.
    Subscription(Feed& feed, Topic topic, std::function<void()> wake);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    // Reports what has been published since the previous call, and re-arms `wake`.
    Notification Take();

   private:
    friend class Feed;
    void MarkPending(uint64_t sequence);

    Feed& feed_;
    Topic topic_;
    std::function<void()> wake_;
    std::optional<uint64_t> first_;
  };

  Feed(const Log& log, std::shared_ptr<const View> view) : log_(log), view_(std::move(view)) {}

  // Makes `view` the latest. `row` is the commit that produced it, or null if only soft state has
  // changed. Calls must not overlap.
  void Publish(std::shared_ptr<const Row> row, std::shared_ptr<const View> view);

  std::shared_ptr<const View> view() const;
  // The serialized size of all rows published so far.
  size_t published_bytes() const;
  // Rows up to and including this one are past retention, and cannot be read.
  uint64_t cut() const { return log_.extent().cut; }

  // Returns the rows that follow row `after`: at least one, about 1 MiB at most, and none beyond
  // `through`. Requires `after` < `through`, and that row `through` has been published. Fails as
  // Log::Read does, or with kDataLoss if a row cannot be decoded.
  Result<Rows> Read(uint64_t after, uint64_t through) const;

 private:
  void Notify(const Row& row);
  Result<std::shared_ptr<const Row>> DecodeShared(uint64_t sequence, std::string_view bytes) const;

  const Log& log_;

  mutable std::mutex mutex_;
  std::shared_ptr<const View> view_;
  std::deque<std::shared_ptr<const Row>> tail_;
  size_t tail_bytes_ = 0;
  size_t published_bytes_ = 0;
  std::set<Subscription*> to_everything_;
  std::map<uint64_t, std::set<Subscription*>> by_number_;
  std::map<std::string, std::set<Subscription*>> by_job_set_;

  // Large rows that were read from the log and that some reader still holds, by sequence number.
  mutable std::mutex large_mutex_;
  mutable std::map<uint64_t, std::weak_ptr<const Row>> large_;
};

// Calls `visit(job_set)` for each job set that the event is about.
template <class Visit>
void ForEachJobSet(const stored::JobEvent& event, Visit visit) {
  if (event.has_subject()) visit(event.subject().job_set());
  for (const stored::Template& shared : event.submitted().templates())
    visit(shared.spec().job_set());
}

}  // namespace berth
