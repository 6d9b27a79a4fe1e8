// One interface to SQLite and PostgreSQL. Statements must be in the SQL that both understand, with
// parameters written "?" or "?N".
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/os/files.h"
#include "base/time.h"

namespace berth {

struct Blob {
  std::string_view bytes;
};

// A parameter of a statement. It does not own its text or bytes, which must outlive the call.
struct SqlValue {
  // NOLINTBEGIN(google-explicit-constructor): lists of arguments would drown in casts.
  SqlValue(std::integral auto number) : value(static_cast<int64_t>(number)) {}
  SqlValue(double number) : value(number) {}
  SqlValue(const std::string& text) : value(std::string_view(text)) {}
  SqlValue(std::string_view text) : value(text) {}
  SqlValue(Blob blob) : value(blob) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<int64_t, double, std::string_view, Blob> value;
};
using SqlValues = std::vector<SqlValue>;

// One row of a result, valid only during the callback that receives it. NULL reads as 0 or as
// empty.
class SqlRow {
 public:
  virtual ~SqlRow() = default;

  virtual int64_t Integer(int column) const = 0;
  virtual double Real(int column) const = 0;
  virtual std::string_view Bytes(int column) const = 0;

  virtual int columns() const = 0;
  virtual std::string_view Name(int column) const = 0;
  virtual SqlValue Value(int column) const = 0;
};

// Returns whether to go on.
using VisitRow = std::function<bool(const SqlRow&)>;

// A set of tables that share a format version.
struct Schema {
  // The migration from the previous version, with a ";" after each statement. A migration that has
  // been released must never change.
  struct Format {
    const char* sqlite;
    const char* postgres;
  };
  struct Table {
    const char* name;
    bool is_ordered = false;  // Queries rely on the order of "rowid", so a backup keeps it.
    size_t first_format = 1;  // The version that added the table.
  };

  std::string name;
  std::span<const Format> formats;
  std::vector<Table> tables;
};

// One connection, whose commits survive a power loss. Not thread-safe. Its errors are:
//
// kResourceExhausted: the disk is full. Nothing was stored.
// kAborted: another server has taken over. Nothing was stored.
// kDataLoss: the database is damaged.
// kUnavailable: the connection was lost. The next statement reconnects.
//
// If a commit fails with any code but the first two, its outcome is unknown.
class Database {
 public:
  Database() = default;
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  virtual ~Database() = default;

  virtual bool is_postgres() const = 0;
  // Names the database in messages. It contains no password.
  virtual const std::string& name() const = 0;

  // Migrates the schema to `version`, by default the latest, in one transaction. Fails if the
  // database already has a later version.
  Status Migrate(const Schema& schema, std::optional<size_t> version = std::nullopt);
  // The schema's format version in this database, or 0 if the schema has not been created.
  virtual Result<int64_t> FormatOf(const Schema& schema) = 0;

  // Run, Change, Query and Scan each take a single statement. Within a transaction, Run may return
  // before its statement has executed, and a later call then returns its error.
  virtual Status Run(std::string_view sql, const SqlValues& values = {}) = 0;
  // Returns how many rows it changed.
  virtual Result<int64_t> Change(std::string_view sql, const SqlValues& values = {}) = 0;
  // A query with a LIMIT should ask for the order of an index, because PostgreSQL is told to avoid
  // sorting for it.
  virtual Status Query(std::string_view sql, const SqlValues& values, const VisitRow& visit) = 0;
  // Like Query, but fetches rows as they are visited. Use it if the result may not fit in memory,
  // or `visit` may stop early.
  virtual Status Scan(std::string_view sql, const SqlValues& values, const VisitRow& visit) {
    return Query(sql, values, visit);
  }
  // The first column of the first row; 0 if there is none.
  Result<int64_t> QueryInteger(std::string_view sql, const SqlValues& values = {});

  // Commits if `body` succeeds, and otherwise rolls back.
  virtual Status Transaction(const std::function<Status()>& body) = 0;
  // Runs `body` in a transaction for reading, which sees the database as of its first statement.
  virtual Status ReadTransaction(const std::function<Status()>& body) = 0;

  // From now on, this connection's transactions fail with kAborted unless the store is at `epoch`.
  // After a reconnect, a transaction also begins only when the lost connection can no longer
  // commit. Does nothing on SQLite.
  virtual void Fence(uint64_t /*epoch*/) {}
  // Makes PostgreSQL abort the current transaction if this process goes silent for 3 s. Call it in
  // a transaction that takes locks for which other servers wait.
  virtual Status LimitIdleTime() { return Ok(); }
  // Terminates all other fenced connections, which releases their locks.
  virtual Status EndFencedConnections() { return Ok(); }
  // Makes later commits faster, by extending SQLite's write-ahead log in advance. Call it after a
  // commit, and before any other connection writes.
  virtual void PrepareForCommits() {}
  // Allocates disk space for a commit of `bytes`, and `reserve` bytes more, so that nothing else
  // can fill it. Call it outside a transaction, on the only connection that writes. Does nothing on
  // PostgreSQL, or if the file system cannot preallocate.
  virtual Status ReserveSpace(int64_t /*bytes*/, int64_t /*reserve*/) { return Ok(); }

 protected:
  // Migrate calls both within its transaction. LockFormats keeps two servers from migrating at
  // once.
  virtual Status LockFormats() { return Ok(); }
  virtual Status ApplyFormat(const Schema& schema, size_t version) = 0;
};

// Where a database is, and how long to wait for it. Open makes a connection.
class Location {
 public:
  // An SQLite file. If it is missing, Open creates it with mode 0600.
  static Location OfFile(Path file);
  // A PostgreSQL database, by a URL in libpq's syntax: "postgresql://...".
  static Result<Location> OfUrl(const std::string& url);

  bool is_postgres() const { return !url_.empty(); }
  const Path& file() const { return file_; }
  const std::string& name() const { return name_; }

  // Returns a copy whose connections stop waiting for PostgreSQL after `timeout` of silence, or as
  // soon as `is_wanted` returns false.
  Location WithTimeout(Duration timeout, std::function<bool()> is_wanted = {}) const;
  bool IsWanted() const { return !is_wanted_ || is_wanted_(); }
  Duration timeout() const { return timeout_; }

  Result<std::unique_ptr<Database>> Open() const;

 private:
  Path file_;
  std::string url_;
  std::string name_;
  Duration timeout_ = std::chrono::minutes(5);
  std::function<bool()> is_wanted_;
};

// A pool of connections for queries, which wait neither for a writer nor for each other. It opens
// another connection whenever all are busy, and keeps only a few idle ones. Thread-safe.
class ReaderPool {
 public:
  explicit ReaderPool(Location location) : location_(std::move(location)) {}

  Status Query(std::string_view sql, const SqlValues& values, const VisitRow& visit) const {
    return WithConnection([&](Database& database) { return database.Query(sql, values, visit); });
  }
  Status Scan(std::string_view sql, const SqlValues& values, const VisitRow& visit) const {
    return WithConnection([&](Database& database) { return database.Scan(sql, values, visit); });
  }

 private:
  Status WithConnection(const std::function<Status(Database&)>& use) const;

  Location location_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Database>> idle_;
};

}  // namespace berth
