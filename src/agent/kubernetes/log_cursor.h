// Removes the duplicates from repeated fetches of a container's log.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/time.h"

namespace berth::kubernetes {

// Tracks how much of one container's timestamped log has been read. Fetches overlap, because
// Kubernetes can start one only at a whole second. The cursor passes each line to the sink once,
// without its timestamp.
class LogCursor {
 public:
  using Sink = std::function<void(std::string_view text, Time written)>;

  // The `sinceTime` for the next fetch, in RFC 3339. Empty means from the beginning.
  std::string Since() const;

  void BeginFetch();
  void Read(std::string_view data, const Sink& sink);
  // Passes on a last line that lacks its newline. Call it only if no more of that line can come.
  void Finish(const Sink& sink);

  // Serializes the position as one line, with no space at either end.
  std::string Save() const;
  void Restore(std::string_view saved);

 private:
  void PassOn(const Sink& sink);

  // The time of the last line that was passed on, in nanoseconds, and how many lines had it.
  int64_t last_ns_ = 0;
  int64_t lines_at_last_ = 0;

  bool is_catching_up_ = true;
  int64_t seen_at_last_ = 0;
  std::string line_;
  // Set in the middle of a line that is too long to buffer: whether the rest of it goes to the
  // sink.
  std::optional<bool> passes_rest_;
};

}  // namespace berth::kubernetes
