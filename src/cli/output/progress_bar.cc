#include "cli/output/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <string>

namespace berth::cli {
namespace {

constexpr int64_t kWidth = 24;
constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar(bool wanted) : shown_(wanted && isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (shown_) std::fputs(kClearLine, stderr);
}

void ProgressBar::Draw(int64_t done, int64_t all, std::string_view detail) const {
  if (!shown_) return;
  const std::string bar(all > 0 ? kWidth * done / all : 0, '#');
  std::string line = fmt::format("[{:.<{}}] {}/{}  {}", bar, kWidth, done, all, detail);
  // Cut the line to the terminal's width, because a wrapped line cannot be redrawn.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    line.resize(std::min<size_t>(line.size(), size.ws_col - 1));
  }
  std::fputs((kClearLine + line).c_str(), stderr);
}

}  // namespace berth::cli
