#pragma once

#include <string>

#include "base/files.h"

namespace berth {

// Disk blocks that are allocated beyond the ends of SQLite's journal and of its index. A commit
// writes to no other file, so within them it cannot find the disk full.
//
// It must outlast this process's connections to the database, because closing any descriptor of the
// index drops their locks.
class JournalRoom {
 public:
  // The journal must exist.
  static Result<JournalRoom> Open(const std::string& database);

  // Each is false if the disk is full. For so many bytes after the journal's end, or its start.
  bool AllocateFromEnd(int64_t bytes);
  bool AllocateFromStart(int64_t bytes);

 private:
  Fd journal_;
  Fd index_;
  int64_t size_ = 0;  // Of the journal, when it was last looked at.
  int64_t allocated_ = 0;
};

}  // namespace berth
