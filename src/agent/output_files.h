// The output of runs, on their agent's disk: one file per stream, made with its first byte.
//
// A byte's place in the file is its place in the stream. What is not kept is a hole in the file,
// and is listed in a second file, FILE.gaps, as lines of "FROM TO". A third, FILE.times, has a Mark
// for each further second in which the stream grew.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/ids.h"
#include "base/system.h"
#include "berth/agent/agent.pb.h"

namespace berth {

struct OutputLimits {
  int64_t bytes_per_run = 1 * kGiB;
  int64_t budget_bytes = 0;  // For all runs. 0 means a quarter of the file system.
  Duration age = std::chrono::hours(30 * 24);

  Duration SweepInterval() const {
    return std::clamp<Duration>(age / 4, std::chrono::milliseconds(100), std::chrono::hours(1));
  }
};

enum class Stream { kStdout, kStderr };

// `folder` is the agent's.
Path OutputFile(const Path& folder, RunId run, Stream stream);

struct Gap {
  int64_t from = 0;
  int64_t to = 0;
};

// The bytes from `offset` on were written then or later. Stored as it is in memory.
struct Mark {
  int64_t offset = 0;
  int64_t time_us = 0;
};

class OutputWriter {
 public:
  explicit OutputWriter(Path file, Time start = WallNow())
      : file_(std::move(file)), marked_(start) {}
  OutputWriter(OutputWriter&&) = default;
  ~OutputWriter();

  // Goes on where an earlier writer had written so much. Only before the first Append.
  void ResumeAt(int64_t written);

  // What cannot be written, as on a full disk, becomes a gap.
  void Append(std::string_view data, Time now = WallNow());
  // Gives up `bytes` more after the first `head` bytes. Both must leave some of the file.
  void Drop(int64_t head, int64_t bytes);

  int64_t written() const { return written_; }
  int64_t kept() const { return written_ - dropped_; }
  // How far a reader can get.
  int64_t readable() const { return readable_; }

 private:
  bool Open();
  void AddGap(Gap gap);
  bool SaveGaps();
  void AddMark(Time now);

  Path file_;
  Fd fd_;
  Time marked_;
  int64_t marks_ = 0;
  int64_t written_ = 0;
  int64_t readable_ = 0;
  int64_t dropped_ = 0;
  std::vector<Gap> gaps_;  // In order, and apart.
  bool gaps_saved_ = true;
  bool can_free_ = true;
};

// Drops the middle of the larger stream until both keep no more than `limit` together. Returns what
// they keep. A run with one stream has no `second`.
int64_t KeepWithin(int64_t limit, OutputWriter& first, OutputWriter* second = nullptr);
// The same for a run that has no writer.
int64_t ShrinkOutput(const Path& folder, RunId run, int64_t limit);
void RemoveOutput(const Path& folder, RunId run);

struct OutputPiece {
  std::string data;     // For a gap, a line that says how much is missing.
  int64_t next = 0;     // Where to go on.
  int64_t missing = 0;  // The size of that gap.
};

// Up to 1 MiB from `offset` on; nothing at the end, or if there is no file. Safe beside a writer.
Result<OutputPiece> ReadOutputFile(const Path& file, int64_t offset);
// The offset of the last so many lines, or of the end of the last gap if that is later.
Result<int64_t> FindLastLines(const Path& file, uint32_t lines);

// The offset of what was written in that second or later. The run must have started before it.
Result<int64_t> FindOutputSince(const Path& file, Time time);
// Those that hold for the bytes from `from` up to `to`.
std::vector<Mark> ReadMarks(const Path& file, int64_t from, int64_t to);

// See Launcher::ReadOutput. `folder` is the agent's.
agent::OutputChunk ReadRunOutput(const Path& folder, const agent::ReadOutput& request);

// Deletes the output of the runs that ended before then.
void SweepOutput(const Path& folder, Time before);

}  // namespace berth
