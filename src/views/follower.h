#pragma once

#include <functional>
#include <string>

#include "views/feed.h"
#include "views/views.h"

namespace berth {

// Reads every row about a topic, in order, from a given place: through the watch index while it is
// far behind, then from memory. Rows about other things may come too. Not thread-safe.
class Follower {
 public:
  // Starts after row `position`. `wake` is as for Feed::Subscription.
  Follower(Feed& feed, const Views& views, const Topic& topic, uint64_t position,
           std::function<void()> wake);

  // Some more rows; none if it has caught up, and then `wake` will be called. kOutOfRange if rows
  // that it needs are past retention.
  Result<Rows> Next();

  // Every row about the topic up to this one has been returned.
  uint64_t position() const { return position_; }

 private:
  // Moves past rows that the index rules out, and returns how far to read from there.
  Result<uint64_t> Skip();

  Feed& feed_;
  const Views& views_;
  std::string job_set_;
  Feed::Subscription subscription_;
  uint64_t position_;
  // Up to here it must look for itself; after that the subscription knows.
  uint64_t unread_through_;
};

}  // namespace berth
