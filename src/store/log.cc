#include "store/log.h"

#include <zlib.h>

#include <array>
#include <cstdio>

#include "base/system.h"

namespace berth {
namespace {

// One entry per format version. A released one never changes.
constexpr std::array kFormats = {R"(
  CREATE TABLE store (
    cluster_id TEXT NOT NULL, epoch INTEGER NOT NULL, cut INTEGER NOT NULL DEFAULT 0,
    -- The manifest of the snapshot.
    snapshot_sequence INTEGER NOT NULL DEFAULT 0, snapshot_parts INTEGER NOT NULL DEFAULT 0,
    snapshot_bytes INTEGER NOT NULL DEFAULT 0);
  CREATE TABLE log (
    sequence INTEGER PRIMARY KEY, time_us INTEGER NOT NULL, crc32 INTEGER NOT NULL,
    data BLOB NOT NULL);
  CREATE TABLE snapshot_parts (
    sequence INTEGER NOT NULL, part INTEGER NOT NULL, crc32 INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (sequence, part));
  CREATE TABLE scratch (data BLOB);
)"};

constexpr int64_t kRoomProbeBytes = 256 * kKiB;
// Of one deletion, so that no commit waits long behind it.
constexpr int64_t kBytesPerCut = 4 * kMiB;
constexpr int64_t kRowsPerCut = 2000;

// Starts from the number, so that a good row in the wrong place is noticed too.
int64_t Checksum(uint64_t number, std::string_view data) {
  if (data.empty()) data = "";  // SQLite gives null for an empty blob, which zlib takes as a reset.
  return static_cast<int64_t>(crc32_z(static_cast<uint32_t>(number),
                                      reinterpret_cast<const Bytef*>(data.data()), data.size()));
}

}  // namespace

Result<std::unique_ptr<Log>> Log::Load(const Path& path) {
  ASSIGN_OR_RETURN(auto database, Database::Open(path));
  RETURN_IF_ERROR(database->Migrate(kFormats));
  std::unique_ptr<Log> log(new Log(std::move(database)));
  RETURN_IF_ERROR(log->database_->Run(
      "INSERT INTO store (cluster_id, epoch) SELECT ?, 0 WHERE NOT EXISTS (SELECT 1 FROM store)",
      {RandomHex(8)}));
  RETURN_IF_ERROR(log->database_->Query(
      "SELECT cluster_id, epoch, cut, snapshot_sequence, snapshot_bytes FROM store", {},
      [&](const SqlRow& row) {
        log->identity_ = {std::string(row.Bytes(0)), static_cast<uint64_t>(row.Integer(1))};
        log->extent_.cut = row.Integer(2);
        log->extent_.snapshot = {static_cast<uint64_t>(row.Integer(3)), row.Integer(4)};
        return false;
      }));
  return log;
}

Result<std::unique_ptr<Log>> Log::Open(const Path& path) {
  ASSIGN_OR_RETURN(auto log, Load(path));
  Extent& extent = log->extent_;
  const Result<int64_t> last = log->database_->QueryInteger("SELECT max(sequence) FROM log");
  if (last.status().code() == Code::kDataLoss) {
    // Reading on to the damage finds the place to name.
    RETURN_IF_ERROR(log->Read(std::max(extent.cut, extent.snapshot.sequence), INT64_MAX,
                              [](uint64_t, std::string_view) { return true; }));
  }
  RETURN_IF_ERROR(last.status());
  extent.last = std::max<uint64_t>(*last, extent.snapshot.sequence);
  RETURN_IF_ERROR(log->database_->Run("UPDATE store SET epoch = ?", {++log->identity_.epoch}));
  log->database_->ReserveJournal();
  return log;
}

Log::Extent Log::extent() const {
  const std::lock_guard lock(extent_mutex_);
  return extent_;
}

Status Log::Write(const std::function<Status(Database&)>& body) {
  const std::lock_guard lock(write_mutex_);
  return database_->Transaction([&] { return body(*database_); });
}

Status Log::Append(uint64_t sequence, Time time, std::string_view row) {
  BERTH_CHECK(sequence == extent().last + 1);
  const std::lock_guard write_lock(write_mutex_);
  RETURN_IF_ERROR(database_->Run("INSERT INTO log VALUES (?, ?, ?, ?)",
                                 {sequence, Micros(time), Checksum(sequence, row), Blob{row}}));
  const std::lock_guard lock(extent_mutex_);
  extent_.last = sequence;
  return Ok();
}

Status Log::CheckRoom() {
  const std::lock_guard lock(write_mutex_);
  // If this gets through, the journal can be written again from its start.
  database_->Run("PRAGMA wal_checkpoint(PASSIVE)").IgnoreError();
  RETURN_IF_ERROR(database_->Run("INSERT INTO scratch VALUES (zeroblob(?))", {kRoomProbeBytes}));
  return database_->Run("DELETE FROM scratch");
}

Status Log::Read(uint64_t after, uint64_t through,
                 const std::function<bool(uint64_t, std::string_view)>& visit) const {
  uint64_t next = after + 1;
  bool stopped = false;
  Status status = readers_.Query(
      "SELECT sequence, crc32, data FROM log WHERE sequence > ? AND sequence <= ? ORDER BY "
      "sequence",
      {after, through}, [&](const SqlRow& row) {
        if (static_cast<uint64_t>(row.Integer(0)) != next) return false;
        if (row.Integer(1) != Checksum(next, row.Bytes(2))) return false;
        stopped = !visit(next++, row.Bytes(2));
        return !stopped;
      });
  if (!status.ok() && status.code() != Code::kDataLoss) return status;
  if (stopped || next > through) return Ok();
  if (next <= extent().cut) return Error(Code::kOutOfRange, "row {} is past retention", next);
  return Error(Code::kDataLoss,
               "row {} of {} is damaged. Restore a backup, or give up that row and all later ones "
               "with 'berth serve --recover-to {}'",
               next, database_->path().string(), next - 1);
}

Status Log::WriteSnapshot(uint64_t sequence,
                          const std::function<Status(const PartSink&)>& produce) {
  BERTH_CHECK(sequence > extent().snapshot.sequence);
  RETURN_IF_ERROR(DropUnusedParts());
  int64_t parts = 0;
  int64_t bytes = 0;
  Status status = produce([&](std::string_view part) {
    bytes += std::ssize(part);
    const int64_t checksum = Checksum(parts, part);
    return Write([&](Database& database) {
      return database.Run("INSERT INTO snapshot_parts VALUES (?, ?, ?, ?)",
                          {sequence, parts++, checksum, Blob{part}});
    });
  });
  if (status.ok()) {
    status = Write([&](Database& database) {
      return database.Run(
          "UPDATE store SET snapshot_sequence = ?, snapshot_parts = ?, snapshot_bytes = ?",
          {sequence, parts, bytes});
    });
  }
  if (status.ok()) {
    const std::lock_guard lock(extent_mutex_);
    extent_.snapshot = {sequence, bytes};
  }
  // After a failure too: on a full disk, the log needs the room that half a snapshot has taken.
  status.Update(DropUnusedParts());
  return status;
}

Status Log::DropUnusedParts() {
  for (bool more = true; more;) {
    RETURN_IF_ERROR(Write([&](Database& database) {
      Status status = database.Run(
          "DELETE FROM snapshot_parts WHERE rowid IN (SELECT rowid FROM snapshot_parts "
          "WHERE sequence != (SELECT snapshot_sequence FROM store) LIMIT 8)");
      more = database.changes() > 0;
      return status;
    }));
  }
  return Ok();
}

Status Log::ReadSnapshot(const PartSink& consume) const {
  int64_t read = 0;
  int64_t expected = -1;
  Status consumed;
  Status status = readers_.Query(
      "SELECT snapshot_parts, crc32, data FROM store JOIN snapshot_parts "
      "ON sequence = snapshot_sequence ORDER BY part",
      {}, [&](const SqlRow& row) {
        expected = row.Integer(0);
        if (row.Integer(1) != Checksum(read, row.Bytes(2))) return false;
        consumed = consume(row.Bytes(2));
        read += consumed.ok() ? 1 : 0;
        return consumed.ok();
      });
  if (!status.ok() && status.code() != Code::kDataLoss) return status;
  if (read == expected) return Ok();
  return Error(Code::kDataLoss, "part {} of the snapshot in {} is damaged", read,
               database_->path().string());
}

Result<bool> Log::Cut(uint64_t through, Time before) {
  const Extent old = extent();
  uint64_t cut = old.cut;
  int64_t bytes = 0;
  RETURN_IF_ERROR(readers_.Query(
      "SELECT sequence, time_us, length(data) FROM log WHERE sequence <= ? ORDER BY sequence LIMIT "
      "?",
      {std::min(through, old.snapshot.sequence), kRowsPerCut}, [&](const SqlRow& row) {
        if (row.Integer(1) >= Micros(before)) return false;
        cut = row.Integer(0);
        bytes += row.Integer(2);
        return bytes < kBytesPerCut;
      }));
  if (cut == old.cut) return false;

  // Announced first, so that a reader who misses a row knows why.
  const auto announce = [&](uint64_t sequence) {
    const std::lock_guard lock(extent_mutex_);
    extent_.cut = sequence;
  };
  announce(cut);
  const Status status = Write([&](Database& database) {
    RETURN_IF_ERROR(database.Run("DELETE FROM log WHERE sequence <= ?", {cut}));
    return database.Run("UPDATE store SET cut = ?", {cut});
  });
  if (status.ok()) return true;
  announce(old.cut);
  return status;
}

Status Log::Salvage(const Path& path, uint64_t sequence, const Path& set_aside) {
  const Path draft = path.string() + ".new";
  std::remove(draft.c_str());
  {
    ASSIGN_OR_RETURN(const auto old, Load(path));
    if (sequence < old->extent_.snapshot.sequence) {
      return Invalid("the snapshot already includes row {}", old->extent_.snapshot.sequence);
    }
    ASSIGN_OR_RETURN(const auto log, Load(draft));
    RETURN_IF_ERROR(log->database_->Run("ATTACH ? AS old", {path.string()}));
    // Rows below the snapshot serve only watches, and may be damaged too.
    RETURN_IF_ERROR(log->Write([&](Database& database) {
      RETURN_IF_ERROR(database.Run("DELETE FROM main.store"));
      RETURN_IF_ERROR(database.Run("INSERT INTO main.store SELECT * FROM old.store"));
      RETURN_IF_ERROR(database.Run("UPDATE main.store SET cut = snapshot_sequence"));
      RETURN_IF_ERROR(database.Run(
          "INSERT INTO main.snapshot_parts SELECT * FROM old.snapshot_parts WHERE sequence = ?",
          {old->extent_.snapshot.sequence}));
      // With a limit, not a bound on the key, which would look at the first damaged row.
      return database.Run(
          "INSERT INTO main.log SELECT * FROM old.log WHERE sequence > ? ORDER BY sequence LIMIT ?",
          {old->extent_.snapshot.sequence, sequence - old->extent_.snapshot.sequence});
    }));
  }
  std::error_code error;
  std::filesystem::create_hard_link(path, set_aside, error);
  if (!error) std::filesystem::rename(draft, path, error);
  if (!error) return Ok();
  return Error(Code::kFailedPrecondition, "cannot keep {} as {}: {}", path.string(),
               set_aside.string(), error.message());
}

}  // namespace berth
