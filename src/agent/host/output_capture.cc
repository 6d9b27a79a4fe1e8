#include "agent/host/output_capture.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>

namespace berth {

OutputCapture::OutputCapture(const Path& folder, RunId run, int64_t limit_bytes, int epoll)
    : pipes_{Pipe{OutputWriter(OutputFile(folder, run, Stream::kStdout))},
             Pipe{OutputWriter(OutputFile(folder, run, Stream::kStderr))}},
      limit_bytes_(limit_bytes),
      epoll_(epoll) {}

OutputCapture::~OutputCapture() {
  // Closing would not be enough: a process that is just starting may still hold a copy.
  for (const Pipe& pipe : pipes_) epoll_ctl(epoll_, EPOLL_CTL_DEL, pipe.outlet.get(), nullptr);
}

Status OutputCapture::Open(const Account& account, const v1::TerminalSize* terminal,
                           std::array<Fd, 2> copies) {
  for (size_t at = 0; at < pipes_.size(); ++at) {
    ASSIGN_OR_RETURN(Ends ends, at == 0 && terminal != nullptr ? OpenTerminal(account, *terminal)
                                                               : OpenPipe(account, Flow::kFromJob));
    Pipe& pipe = pipes_[at];
    pipe.outlet = std::move(ends.ours);
    pipe.inlet = std::move(ends.theirs);
    pipe.copy = std::move(copies[at]);
    epoll_event event{.events = EPOLLIN, .data = {.ptr = this}};
    if (epoll_ctl(epoll_, EPOLL_CTL_ADD, pipe.outlet.get(), &event) != 0)
      return SystemError("cannot set up a pipe");
  }
  return Ok();
}

bool OutputCapture::Pump() {
  std::array<char, 64 * kKiB> buffer;
  bool moved = false;
  for (Pipe& pipe : pipes_) {
    const ssize_t length = read(pipe.outlet.get(), buffer.data(), buffer.size());
    if (length <= 0) continue;
    moved = true;
    const std::string_view data(buffer.data(), length);
    pipe.file.Append(data);
    if (pipe.copy && !WriteAll(pipe.copy.get(), data)) {
      pipes_[1].file.Append(
          fmt::format("berth: the output file gets no more: {}\n", ErrnoText(errno)));
      pipe.copy = Fd();
    }
    tail_ += data.substr(data.size() - std::min(data.size(), limits::kOutputTailBytes));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), limits::kOutputTailBytes));

    while (pipes_[0].file.kept() + pipes_[1].file.kept() > limit_bytes_) {
      // The larger stream has over half of the limit, so a quarter and a sixteenth leave it a tail.
      OutputWriter& larger = pipes_[pipes_[0].file.kept() < pipes_[1].file.kept() ? 1 : 0].file;
      const int64_t before = larger.kept();
      larger.Drop(limit_bytes_ / 4, limit_bytes_ / 16);
      if (larger.kept() == before) break;
    }
  }
  return moved;
}

void OutputCapture::Finish(bool with_tail, v1::RunEnd& end) {
  // Bounded, because a process outside the run may have been handed the pipe.
  for (int reads = 0; reads < 64 && Pump();) ++reads;
  end.set_stdout_bytes(pipes_[0].file.written());
  end.set_stderr_bytes(pipes_[1].file.written());
  if (with_tail) end.set_output_tail(tail_);
}

}  // namespace berth
