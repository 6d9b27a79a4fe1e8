#pragma once

#include <array>
#include <string>

#include "agent/host/accounts.h"
#include "agent/host/terminal.h"
#include "agent/output_files.h"
#include "berth/v1/types.pb.h"

namespace berth {

// Takes the two streams of a run from pipes to files. At the limit it keeps the head and the tail.
class OutputCapture {
 public:
  // Its pipes join the set `epoll`, with `data.ptr` pointing to this object.
  OutputCapture(const Path& folder, RunId run, int64_t limit_bytes, int epoll);
  OutputCapture(const OutputCapture&) = delete;
  OutputCapture& operator=(const OutputCapture&) = delete;
  ~OutputCapture();

  // With a size, stdout is a terminal. What comes also goes to `copies`, by Stream.
  Status Open(const Account& account, const v1::TerminalSize* terminal, std::array<Fd, 2> copies);
  // The keeper's end.
  int outlet(Stream stream) const { return pipes_[static_cast<int>(stream)].outlet.get(); }
  // For the run's processes.
  int inlet(Stream stream) const { return pipes_[static_cast<int>(stream)].inlet.get(); }

  // Moves some of what is waiting. False if there was nothing.
  bool Pump();
  // How far a reader of both streams can get.
  int64_t readable() const { return pipes_[0].file.readable() + pipes_[1].file.readable(); }

  // Moves what is left, and fills in the sizes and, if `with_tail`, the tail.
  void Finish(bool with_tail, v1::RunEnd& end);

 private:
  struct Pipe {
    OutputWriter file;
    Fd outlet;
    Fd inlet;
    Fd copy;
  };

  std::array<Pipe, 2> pipes_;
  int64_t limit_bytes_;
  int epoll_;
  std::string tail_;
};

}  // namespace berth
