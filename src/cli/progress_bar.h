#pragma once

#include <cstdint>
#include <string_view>

namespace berth::cli {

// One line on stderr that is drawn over, if that is a terminal. It is erased when this goes.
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
