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
#include "model/scheduler_snapshot.h"
#include "store/log.h"

namespace berth {

struct Row {
  uint64_t sequence = 0;
  size_t bytes = 0;
  stored::LogRow content;
};
using Rows = std::vector<std::shared_ptr<const Row>>;

// What a follower cares about: these submissions, or else this job set, or else everything.
struct Topic {
  std::vector<uint64_t> numbers;
  std::string job_set;
};

// All that has been committed: the latest view, and the rows, of which the newest are in memory.
// Every reader starts here, so none can see what is not on disk. Thread-safe.
class Feed {
 public:
  // Notes the rows about a topic, in constant memory, for as long as it exists.
  class Subscription {
   public:
    struct News {
      std::optional<uint64_t> first;  // The first row about the topic since the last call.
      uint64_t last = 0;              // The last row of the log.
    };

    // `wake` is called when there is news, at most once between two calls of Take. It must be quick
    // and must not use the feed.
    Subscription(Feed& feed, Topic topic, std::function<void()> wake);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    News Take();

   private:
    friend class Feed;
    void Note(uint64_t sequence);

    Feed& feed_;
    Topic topic_;
    std::function<void()> wake_;
    std::optional<uint64_t> first_;
  };

  Feed(const Log& log, std::shared_ptr<const View> view) : log_(log), view_(std::move(view)) {}

  // `row` is the one that led to `view`, or null if there is no new row. One caller at a time.
  void Publish(std::shared_ptr<const Row> row, std::shared_ptr<const View> view);

  std::shared_ptr<const View> view() const;
  // Of all the rows that it has been given.
  size_t published_bytes() const;
  // Rows up to this one are past retention.
  uint64_t cut() const { return log_.extent().cut; }

  // The next rows after `after`: at least one, about 1 MiB at most, and none beyond `through`,
  // which must have been published. Errors are those of Log::Read.
  Result<Rows> Read(uint64_t after, uint64_t through) const;

 private:
  void Notify(const Row& row);
  Result<std::shared_ptr<const Row>> Share(uint64_t sequence, std::string_view bytes) const;

  const Log& log_;

  mutable std::mutex mutex_;
  std::shared_ptr<const View> view_;
  std::deque<std::shared_ptr<const Row>> tail_;
  size_t tail_bytes_ = 0;
  size_t published_bytes_ = 0;
  std::set<Subscription*> to_everything_;
  std::map<uint64_t, std::set<Subscription*>> by_number_;
  std::map<std::string, std::set<Subscription*>> by_job_set_;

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
