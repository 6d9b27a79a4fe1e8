// A progress bar for commands that wait.
#pragma once

#include <cstdint>
#include <string_view>

namespace berth::cli {

// One line on stderr that is redrawn in place, and erased by the destructor. It draws nothing
// unless it is `wanted` and stderr is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  bool is_shown() const { return shown_; }
  void Draw(int64_t done, int64_t all, std::string_view detail) const;

 private:
  bool shown_;
};

}  // namespace berth::cli
