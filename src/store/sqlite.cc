#include "store/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>

namespace berth {
namespace {

constexpr int kBusyTimeoutMs = 30'000;

int Bind(sqlite3_stmt* statement, int at, const SqlValue& value) {
  // To SQLite a null pointer means NULL, not an empty string.
  const auto start = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* text = std::get_if<std::string_view>(&value.value)) {
    return sqlite3_bind_text64(statement, at, start(*text), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value.value)) {
    return sqlite3_bind_blob64(statement, at, start(blob->bytes), blob->bytes.size(),
                               SQLITE_STATIC);
  }
  if (const auto* real = std::get_if<double>(&value.value))
    return sqlite3_bind_double(statement, at, *real);
  return sqlite3_bind_int64(statement, at, std::get<int64_t>(value.value));
}

}  // namespace

int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string_view SqlRow::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Result<std::unique_ptr<Database>> Database::Open(const Path& path) {
  // Only if it is missing: closing any descriptor of the file would drop SQLite's locks on it.
  if (!Exists(path)) RETURN_IF_ERROR(OpenFile(path, O_RDWR | O_CREAT).status());
  std::unique_ptr<Database> database(new Database(path));
  if (sqlite3_open_v2(path.c_str(), &database->handle_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                      nullptr) != SQLITE_OK) {
    return database->LastError();
  }
  sqlite3_busy_timeout(database->handle_, kBusyTimeoutMs);
  // Debian's SQLite would overwrite every deleted page, which doubles the cost of retention.
  RETURN_IF_ERROR(database->RunScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
      "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY"));
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

Status Database::Migrate(std::span<const char* const> steps) {
  return Transaction([&] {
    ASSIGN_OR_RETURN(const int64_t version, QueryInteger("PRAGMA user_version"));
    if (version == std::ssize(steps)) return Ok();
    if (version < 0 || version > std::ssize(steps)) {
      return Error(Code::kFailedPrecondition,
                   "{} has format version {}, and this berth reads up to {}; use a newer berth",
                   path_.string(), version, steps.size());
    }
    for (const char* step : steps.subspan(version)) RETURN_IF_ERROR(RunScript(step));
    return RunScript(fmt::format("PRAGMA user_version = {}", steps.size()));
  });
}

void Database::ReserveJournal() const {
  // SQLite starts the journal over after 1,000 pages, and takes zeros for its end.
  constexpr int64_t kJournalBytes = 4200 * kKiB;
  const auto journal = OpenFile(path_.string() + "-wal", O_WRONLY | O_APPEND);
  if (!journal.ok()) return;
  // Page by page: after larger writes the kernel would sync in larger units.
  const std::string page(4 * kKiB, '\0');
  for (int64_t size = lseek(journal->get(), 0, SEEK_END); size < kJournalBytes;
       size += std::ssize(page)) {
    if (!WriteAll(journal->get(), page)) return;
  }
}

Status Database::RunScript(const std::string& sql) {
  return sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? Ok()
                                                                                    : LastError();
}

Status Database::Run(std::string_view sql, const SqlValues& values) {
  return Query(sql, values, [](const SqlRow& /*row*/) { return true; });
}

Status Database::Query(std::string_view sql, const SqlValues& values,
                       const std::function<bool(const SqlRow&)>& visit) {
  sqlite3_stmt*& cached = statements_[sql];
  if (cached == nullptr && sqlite3_prepare_v2(handle_, sql.data(), static_cast<int>(sql.size()),
                                              &cached, nullptr) != SQLITE_OK) {
    return LastError();
  }
  sqlite3_stmt* const statement = cached;
  int code = SQLITE_OK;
  for (size_t i = 0; i < values.size() && code == SQLITE_OK; ++i) {
    code = Bind(statement, static_cast<int>(i) + 1, values[i]);
  }
  if (code == SQLITE_OK) {
    do {
      code = sqlite3_step(statement);
    } while (code == SQLITE_ROW && visit(SqlRow(statement)));
  }
  Status status = code == SQLITE_ROW || code == SQLITE_DONE ? Ok() : LastError();
  sqlite3_reset(statement);
  return status;
}

Result<int64_t> Database::QueryInteger(std::string_view sql, const SqlValues& values) {
  int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const SqlRow& row) {
    number = row.Integer(0);
    return false;
  }));
  return number;
}

Status Database::Transaction(const std::function<Status()>& body) {
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  Status status = body();
  if (status.ok()) status = Run("COMMIT");
  if (sqlite3_get_autocommit(handle_) == 0) RETURN_IF_ERROR(Run("ROLLBACK"));
  return status;
}

int64_t Database::changes() const { return sqlite3_changes64(handle_); }

Status Database::LastError() const {
  const int system_error = errno;
  const int code = sqlite3_extended_errcode(handle_);
  if (code == SQLITE_FULL || code == SQLITE_IOERR_SHMSIZE ||
      (code == SQLITE_IOERR_WRITE && (system_error == EDQUOT || system_error == EFBIG))) {
    return Error(Code::kResourceExhausted, "the disk that holds {} is full", path_.string());
  }
  if ((code & 0xFF) == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return Error(Code::kDataLoss, "{} is damaged: {}", path_.string(), sqlite3_errmsg(handle_));
  }
  return Error(Code::kInternal, "{}: {} (SQLite code {})", path_.string(), sqlite3_errmsg(handle_),
               code);
}

Status Readers::Query(std::string_view sql, const SqlValues& values,
                      const std::function<bool(const SqlRow&)>& visit) const {
  std::unique_ptr<Database> database;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    database = std::move(idle_.back());
    idle_.pop_back();
  }
  if (database == nullptr) {
    ASSIGN_OR_RETURN(database, Database::Open(path_));
  }
  Status status = database->Query(sql, values, visit);
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(database));
  return status;
}

}  // namespace berth
