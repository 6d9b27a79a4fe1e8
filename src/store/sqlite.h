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

#include "base/files.h"
#include "base/text.h"

struct sqlite3;
struct sqlite3_stmt;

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
  SqlValue(Blob blob) : value(blob) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<int64_t, double, std::string_view, Blob> value;
};
using SqlValues = std::vector<SqlValue>;

// Good only during the call that gets it. NULL reads as 0 or as empty.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t Integer(int column) const;
  double Real(int column) const;
  std::string_view Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// One connection to a SQLite file in WAL mode, whose commits survive a power loss. Not thread-safe.
//
// kResourceExhausted: the disk is full, and nothing was stored. kDataLoss: the file is damaged.
// After any other error in a commit, the outcome is unknown.
class Database {
 public:
  // Makes the file if it is missing, for its owner's eyes only.
  static Result<std::unique_ptr<Database>> Open(const Path& path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // Brings the file to the format version `steps.size()`, where steps[N] is the SQL that leads on
  // from version N. All or nothing. Refuses a file of a later version.
  Status Migrate(std::span<const char* const> steps);

  // Grows the journal to its working size, if there is room. A sync is a third quicker when the
  // file need not grow. Call it after a commit, and before any other connection writes.
  void ReserveJournal() const;

  // Each takes one statement. `visit` returns whether to go on.
  Status Run(std::string_view sql, const SqlValues& values = {});
  Status Query(std::string_view sql, const SqlValues& values,
               const std::function<bool(const SqlRow&)>& visit);
  // The first column of the first row; 0 if there is none.
  Result<int64_t> QueryInteger(std::string_view sql, const SqlValues& values = {});

  // Commits if `body` succeeds, and otherwise rolls back.
  Status Transaction(const std::function<Status()>& body);

  // Rows that the last statement changed.
  int64_t changes() const;
  const Path& path() const { return path_; }

 private:
  explicit Database(Path path) : path_(std::move(path)) {}
  Status RunScript(const std::string& sql);
  Status LastError() const;

  Path path_;
  sqlite3* handle_ = nullptr;
  StringMap<sqlite3_stmt*> statements_;
};

// Connections for queries, which wait neither for a writer nor for each other. Thread-safe.
class Readers {
 public:
  explicit Readers(Path path) : path_(std::move(path)) {}

  Status Query(std::string_view sql, const SqlValues& values,
               const std::function<bool(const SqlRow&)>& visit) const;

 private:
  Path path_;
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Database>> idle_;
};

}  // namespace berth
