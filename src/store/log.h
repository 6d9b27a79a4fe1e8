#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/time.h"
#include "store/database.h"

namespace berth {

// The durable, ordered rows from which all state is rebuilt, and the snapshot that stands for the
// oldest of them. Rows are numbered from 1 without gaps; what they hold is not its business.
//
// Thread-safe. Only one process may have a file open. On PostgreSQL any number may read, and the
// one that began the latest epoch may write. Errors are those of Database.
class Log {
 public:
  struct Identity {
    std::string cluster_id;
    uint64_t epoch = 0;
  };
  struct Snapshot {
    uint64_t sequence = 0;  // The last row that it stands for; 0 if there is no snapshot.
    int64_t bytes = 0;
  };
  struct Extent {
    uint64_t cut = 0;  // Rows up to this one are gone.
    uint64_t last = 0;
    Snapshot snapshot;
  };
  using PartSink = std::function<Status(std::string_view part)>;

  static const Schema& schema();

  // Makes a new cluster if there is none.
  static Result<std::unique_ptr<Log>> Open(const Location& location);

  // Call it once, before writing, and before other threads use this. When it returns, no earlier
  // writer can add anything.
  Status BeginEpoch();
  // For a reader: learns of what the writer has done.
  Status Refresh();

  // What all servers of the cluster share. The first to ask has it made. Before BeginEpoch.
  Result<std::string> Secret(const std::string& name, const std::function<std::string()>& make);

  // How many submission numbers may have been used by rows that a restore has lost; 0 once a row
  // has skipped them.
  int64_t numbers_to_skip() const { return numbers_to_skip_; }
  Status ForgetNumbersToSkip();

  const Location& location() const { return location_; }
  const Identity& identity() const { return identity_; }
  Extent extent() const;

  // `sequence` must follow the last row. Success means that the row survives a power loss. If the
  // connection is lost, it reads back and tries again for as long as its location is wanted.
  //
  // The disk counts as full unless room for `reserve` more bytes stays taken (see
  // Database::TakeRoom). A row with a smaller reserve can then use that room.
  Status Append(uint64_t sequence, Time time, std::string_view row, int64_t reserve = 0);
  // The reserve that snapshots, cuts and CheckRoom leave alone. It is taken at once, if there is
  // room.
  void SetReserve(int64_t bytes);
  // Whether a commit of some size would find room.
  Status CheckRoom();

  // Visits the rows after `after`, up to `through`, until `visit` returns false. kOutOfRange if
  // they have been cut, and kDataLoss, naming the row, if one is damaged or missing.
  Status Read(uint64_t after, uint64_t through,
              const std::function<bool(uint64_t sequence, std::string_view row)>& visit) const;

  // Stores the parts that `produce` gives its sink, as the state after row `sequence`. The old
  // snapshot stands until the new one is whole. Appends go on meanwhile. One at a time.
  Status WriteSnapshot(uint64_t sequence, const std::function<Status(const PartSink&)>& produce);
  // The one that extent() names. kOutOfRange if the writer has replaced it.
  Status ReadSnapshot(const PartSink& consume) const;

  // Deletes some of the oldest rows: only those up to `through` and the snapshot, and written
  // before `before`. True if there may be more to delete.
  Result<bool> Cut(uint64_t through, Time before);

  // Gives up the rows after `sequence`, which may be unreadable, by copying the others to a new
  // file. The old one stays beside it, as `set_aside`. The log must not be open.
  static Status Salvage(const Path& path, uint64_t sequence, const Path& set_aside);

 private:
  Log(Location location, std::unique_ptr<Database> database)
      : location_(std::move(location)), database_(std::move(database)), readers_(location_) {}

  Status ReadManifest();
  Result<uint64_t> ReadNumber(const char* sql) const;
  // `bytes` is about how much the body stores.
  Status Write(const std::function<Status(Database&)>& body, size_t bytes = 0, int64_t reserve = 0);
  Status DropUnusedParts();

  Location location_;
  std::mutex write_mutex_;
  std::atomic<bool> has_reconnected_ = false;  // Since the last row.
  std::atomic<int64_t> reserve_ = 0;
  std::unique_ptr<Database> database_;
  Readers readers_;  // After `database_`, which must be the last to close.
  Identity identity_;
  int64_t numbers_to_skip_ = 0;

  mutable std::mutex extent_mutex_;
  Extent extent_;
};

}  // namespace berth
