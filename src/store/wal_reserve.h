// Reserves disk space for SQLite's commits.
#pragma once

#include <string>

#include "base/os/files.h"

namespace berth {

// Preallocates blocks beyond the ends of SQLite's write-ahead log (the "-wal" file) and of its
// index ("-shm"). A commit writes to no other file, so one that fits in these blocks cannot find
// the disk full.
//
// This object must outlive all of the process's connections to the database, because closing any
// descriptor of the index releases their POSIX locks.
class WalReserve {
 public:
  // The write-ahead log must already exist.
  static Result<WalReserve> Open(const std::string& database);

  // Make sure that `bytes` are allocated, counted from the write-ahead log's end or from its start.
  // Both return false if the disk is full.
  bool AllocateFromEnd(int64_t bytes);
  bool AllocateFromStart(int64_t bytes);

 private:
  Fd wal_;
  Fd index_;
  int64_t size_ = 0;  // The write-ahead log's size at the last AllocateFromEnd.
  int64_t allocated_ = 0;
};

}  // namespace berth
