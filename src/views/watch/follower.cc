#include "views/watch/follower.h"

namespace berth {

Follower::Follower(Feed& feed, const Views& views, const Topic& topic, uint64_t position,
                   std::function<void()> wake)
    : feed_(feed),
      views_(views),
      job_set_(topic.job_set),
      subscription_(feed, topic, std::move(wake)),
      position_(position),
      unread_through_(subscription_.Take().last) {}

Result<uint64_t> Follower::Skip() {
  const uint64_t indexed = std::min(views_.watch_index_cursor(), unread_through_);
  if (job_set_.empty() || position_ >= indexed) return unread_through_;
  ASSIGN_OR_RETURN(const auto range, views_.watch_index().Next(job_set_, position_));
  // The index drops its entries for rows past retention, so it cannot rule those rows out. Reading
  // them reports the error.
  if (position_ < feed_.cut()) return unread_through_;
  position_ = std::clamp(range ? range->first - 1 : indexed, position_, indexed);
  return position_ < indexed ? std::min(range->last, indexed) : unread_through_;
}

Result<Rows> Follower::Next() {
  while (true) {
    if (position_ >= unread_through_) {
      const auto notification = subscription_.Take();
      unread_through_ = notification.last;
      position_ =
          std::max(position_, notification.first ? *notification.first - 1 : notification.last);
      if (position_ >= unread_through_) return Rows();
    }
    ASSIGN_OR_RETURN(const uint64_t through, Skip());
    if (position_ >= through) continue;
    ASSIGN_OR_RETURN(Rows rows, feed_.Read(position_, through));
    position_ = rows.back()->sequence;
    return rows;
  }
}

}  // namespace berth
