#pragma once

#include <array>
#include <optional>
#include <string>

#include "agent/host/accounts.h"
#include "agent/host/output_copies.h"
#include "agent/host/terminal.h"
#include "agent/output_budget.h"
#include "agent/output_files.h"
#include "berth/v1/types.pb.h"

namespace berth {

// Takes the two streams of a run from pipes to files. At the limit it keeps the head and the tail.
class OutputCapture {
 public:
  // Its pipes join the set `epoll`, with `data.ptr` pointing to this object. `launch` and `budget`
  // must outlive it.
  OutputCapture(const Path& folder, const agent::Launch& launch, int64_t limit_bytes,
                OutputBudget& budget, int epoll);
  OutputCapture(const OutputCapture&) = delete;
  OutputCapture& operator=(const OutputCapture&) = delete;
  ~OutputCapture();

  // With a size, stdout is a terminal.
  Status Open(const Account& account, const v1::TerminalSize* terminal);
  // What comes also goes there, unless that is null. While it is behind, the run's writes block.
  void CopyTo(OutputCopies* copies) { copies_ = copies; }
  // The keeper's end.
  int outlet(Stream stream) const { return pipes_[static_cast<int>(stream)].outlet.get(); }
  // For the run's processes.
  int inlet(Stream stream) const { return pipes_[static_cast<int>(stream)].inlet.get(); }

  // Moves some of what is waiting. False if there was nothing.
  bool Pump();
  // Call it whenever the copies may have made room.
  void PaceToCopies();
  // How far a reader of both streams can get.
  int64_t readable() const { return pipes_[0].file.readable() + pipes_[1].file.readable(); }

  // Once no process is left: moves the rest, and takes no more.
  void Drain();
  // Fills in the sizes and, if `with_tail`, the tail.
  void Describe(bool with_tail, v1::RunEnd& end) const;

 private:
  struct Pipe {
    OutputWriter file;
    Fd outlet;
    Fd inlet;
  };

  int64_t Shrink(int64_t limit_bytes);
  void Unwatch();

  const agent::Launch& launch_;
  std::array<Pipe, 2> pipes_;
  int64_t limit_bytes_;
  OutputBudget& budget_;
  std::optional<OutputBudget::Entry> in_budget_;  // From the first byte.
  OutputCopies* copies_ = nullptr;
  int epoll_;
  bool is_watched_ = false;
  bool is_held_up_ = false;
  std::string tail_;
};

}  // namespace berth
