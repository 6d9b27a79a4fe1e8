// Follows the log on behalf of one watcher.
#pragma once

#include <functional>
#include <string>

#include "views/ingest/feed.h"
#include "views/views.h"

namespace berth {

// Reads every row about a topic, in order, from a given position on. While it is far behind it uses
// the watch index to skip rows; once it has caught up it uses a subscription. It may also return
// rows that are not about the topic, so the caller must filter.
//
// Not thread-safe. The feed and the views must outlive it.
class Follower {
 public:
  // Starts after row `position`. `wake` is as for Feed::Subscription.
  Follower(Feed& feed, const Views& views, const Topic& topic, uint64_t position,
           std::function<void()> wake);

  // Returns the next rows. An empty result means that the follower has caught up, and `wake` will
  // be called when there is more. Fails with kOutOfRange if rows that it needs are past retention.
  Result<Rows> Next();

  // Every row about the topic up to this one has been returned.
  uint64_t position() const { return position_; }

 private:
  // Advances past the rows that the watch index rules out. Returns the last row worth reading from
  // the new position.
  Result<uint64_t> Skip();

  Feed& feed_;
  const Views& views_;
  std::string job_set_;
  Feed::Subscription subscription_;
  uint64_t position_;
  // Rows up to this one must be searched. For later rows, the subscription says where to start.
  uint64_t unread_through_;
};

}  // namespace berth
