#pragma once

#include <absl/container/btree_set.h>

#include <functional>
#include <map>
#include <string>

#include "agent/output_files.h"

namespace berth {

// So much of a disk of this size is to stay free of what runs write.
inline int64_t RoomToLeave(int64_t disk_bytes) { return std::min(disk_bytes / 10, 2 * kGiB); }

// Holds the output in an agent's folder within its budget, and keeps it from filling the disk.
//
// Room is always taken from the owner who holds the most: first from the middle of their largest
// run, and once all of their runs are small, by deleting the oldest. When the disk is nearly full
// for another reason, only as much is taken as is newly written. Not thread-safe.
//
// The runs that have ended are listed in a file for each owner, under output-owners/, so that only
// the large ones need memory.
class OutputBudget {
  struct Owner;

 public:
  // The output of a run that goes on. The budget must outlive it.
  class Entry {
   public:
    // `shrink` cuts the output down to so many bytes, now and for good, and returns what is kept.
    Entry(OutputBudget& budget, RunId run, const std::string& owner,
          std::function<int64_t(int64_t)> shrink);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    // After each write. It may shrink this run or others.
    void Update(int64_t kept_bytes);
    // Once, when the run has written its last.
    void Close();

   private:
    OutputBudget& budget_;
    RunId run_;
    Owner& owner_;
    bool is_open_ = true;
  };

  OutputBudget(Path folder, const OutputLimits& limits);

  void SetLimits(const OutputLimits& limits);

 private:
  struct Large {
    int64_t bytes = 0;
    std::function<int64_t(int64_t)> shrink;  // Null once the run has ended.
    int64_t offset = 0;                      // Then: of its record in the owner's file.
  };
  struct Owner {
    Fd file;
    int64_t oldest = 0;  // The offsets of the first record that counts, and of the file's end.
    int64_t end = 0;
    int64_t bytes = 0;
    std::map<RunId, Large> large;  // With every run that goes on.
    absl::btree_set<std::pair<int64_t, RunId>> by_size;
  };
  struct Record;

  Owner& Open(const std::string& file_name);
  void Count(Owner& owner, int64_t bytes);
  void Resize(Owner& owner, RunId run, int64_t bytes);
  void ForgetExpired();
  void MakeRoom(int64_t written);
  // Each returns false if it found nothing to take.
  bool ShrinkLargest(Owner& owner);
  bool RemoveOldest(Owner& owner, Time ended_before);

  Path folder_;
  int64_t budget_ = 0;
  int64_t small_ = 0;    // A run is not cut below this.
  int64_t reserve_ = 0;  // So much of the disk stays free.
  Duration age_{};

  std::map<std::string, Owner> owners_;
  int64_t bytes_ = 0;
  int64_t free_ = 0;  // Of the disk, as last seen, less what has been written since.
  int64_t debt_ = 0;  // Written into the reserve, and not yet made up for.
  SteadyTime look_at_;
};

}  // namespace berth
