#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/time.h"

namespace berth::kubernetes {

// Reads the log of one container, with timestamps, in several fetches that overlap: Kubernetes can
// only start at a second. Each line is passed on once, without its timestamp.
class LogCursor {
 public:
  using Sink = std::function<void(std::string_view text, Time written)>;

  // What the next fetch should start at, in RFC 3339; empty for the beginning.
  std::string Since() const;

  void BeginFetch();
  void Read(std::string_view data, const Sink& sink);
  // Passes on a last line that has no end. Only if no more of it can come.
  void Finish(const Sink& sink);

  // One line, with no space at its ends.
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
  std::optional<bool> passes_rest_;  // Set within a line that is too long to keep whole.
};

}  // namespace berth::kubernetes
