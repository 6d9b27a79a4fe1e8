#pragma once

// SQL, on SQLite or PostgreSQL. Statements are in what the two have in common, with parameters
// written "?" or "?N".

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"
#include "base/time.h"

namespace berth {

struct Blob {
  std::string_view bytes;
};

// The text or bytes must outlive the call that takes it.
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

// Good only during the call that gets it. NULL reads as 0 or as empty.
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

// Tables that change together.
struct Schema {
  // The SQL that leads on from the version before, with a ";" after each statement. A released one
  // never changes.
  struct Format {
    const char* sqlite;
    const char* postgres;
  };
  struct Table {
    const char* name;
    bool is_ordered = false;  // Queries count on the order of its column "rowid".
  };

  std::string name;
  std::span<const Format> formats;
  std::vector<Table> tables;
};

// One connection, whose commits survive a power loss. Not thread-safe.
//
// kResourceExhausted: the disk is full. kAborted: another server has taken over. With either,
// nothing was stored. kDataLoss: the database is damaged. kUnavailable: the connection was lost,
// and the next statement makes a new one. After that or any other error in a commit, the outcome is
// unknown.
class Database {
 public:
  Database() = default;
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  virtual ~Database() = default;

  virtual bool is_postgres() const = 0;
  // For messages. It holds no password.
  virtual const std::string& name() const = 0;

  // Brings the schema to a format version, by default the latest. All or nothing. Refuses one that
  // is later already.
  Status Migrate(const Schema& schema, std::optional<size_t> version = std::nullopt);
  // 0 if the database does not have it.
  virtual Result<int64_t> FormatOf(const Schema& schema) = 0;

  // Each takes one statement. Within a transaction, Run may return before the statement has run,
  // and its error then comes from a later call.
  virtual Status Run(std::string_view sql, const SqlValues& values = {}) = 0;
  // Returns how many rows it changed.
  virtual Result<int64_t> Change(std::string_view sql, const SqlValues& values = {}) = 0;
  // One with a LIMIT should be in the order of an index, which PostgreSQL is then made to follow.
  virtual Status Query(std::string_view sql, const SqlValues& values, const VisitRow& visit) = 0;
  // For a SELECT whose rows may not all fit in memory, or be wanted.
  virtual Status Scan(std::string_view sql, const SqlValues& values, const VisitRow& visit) {
    return Query(sql, values, visit);
  }
  // The first column of the first row; 0 if there is none.
  Result<int64_t> QueryInteger(std::string_view sql, const SqlValues& values = {});

  // Commits if `body` succeeds, and otherwise rolls back.
  virtual Status Transaction(const std::function<Status()>& body) = 0;
  // All that `body` reads is as of its first statement.
  virtual Status ReadAtOnce(const std::function<Status()>& body) = 0;

  // From now on the database refuses its transactions unless the store is at this epoch. And when a
  // transaction begins, no earlier one of a lost connection can still commit.
  virtual void Fence(uint64_t /*epoch*/) {}
  // In a transaction whose locks others wait for: the database ends it if this process goes silent.
  virtual Status ExpectNoPause() { return Ok(); }
  // Ends the connections that Fence has marked, with whatever they hold.
  virtual Status EndFencedConnections() { return Ok(); }
  // Call it after a commit, and before any other connection writes. It makes commits quicker.
  virtual void PrepareForCommits() {}
  // Takes room on the disk, which nothing else can then fill, for a commit of `bytes` and for
  // `reserve` more. Call it outside a transaction, on the only connection that writes. It does
  // nothing on PostgreSQL, or where the file system cannot allocate ahead.
  virtual Status TakeRoom(int64_t /*bytes*/, int64_t /*reserve*/) { return Ok(); }

 protected:
  // Both are called in a transaction.
  virtual Status LockFormats() { return Ok(); }
  virtual Status ApplyFormat(const Schema& schema, size_t version) = 0;
};

// Where a database is.
class Location {
 public:
  // It is made if it is missing, for its owner's eyes only.
  static Location OfFile(Path file);
  // "postgresql://...", as libpq reads it.
  static Result<Location> OfUrl(const std::string& url);

  bool is_postgres() const { return !url_.empty(); }
  const Path& file() const { return file_; }
  const std::string& name() const { return name_; }

  // PostgreSQL is given up after so long a silence, and as soon as `is_wanted` returns false.
  Location Within(Duration patience, std::function<bool()> is_wanted = {}) const;
  bool IsWanted() const { return !is_wanted_ || is_wanted_(); }
  Duration patience() const { return patience_; }

  Result<std::unique_ptr<Database>> Open() const;

 private:
  Path file_;
  std::string url_;
  std::string name_;
  Duration patience_ = std::chrono::minutes(5);
  std::function<bool()> is_wanted_;
};

// Connections for queries, which wait neither for a writer nor for each other. Thread-safe.
class Readers {
 public:
  explicit Readers(Location location) : location_(std::move(location)) {}

  Status Query(std::string_view sql, const SqlValues& values, const VisitRow& visit) const {
    return Lend([&](Database& database) { return database.Query(sql, values, visit); });
  }
  Status Scan(std::string_view sql, const SqlValues& values, const VisitRow& visit) const {
    return Lend([&](Database& database) { return database.Scan(sql, values, visit); });
  }

 private:
  Status Lend(const std::function<Status(Database&)>& use) const;

  Location location_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Database>> idle_;
};

}  // namespace berth
