// Implements Database on SQLite.
#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "base/strings.h"
#include "store/drivers.h"
#include "store/wal_reserve.h"

namespace berth {
namespace {

constexpr int kBusyTimeoutMs = 30'000;
constexpr int64_t kWalLimitBytes = 16 * kMiB;
// What a commit writes besides its data: the B-tree pages above it, and the free list.
constexpr int64_t kCommitOverhead = 64 * kKiB;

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

class SqliteRow final : public SqlRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }
  double Real(int column) const override { return sqlite3_column_double(statement_, column); }
  std::string_view Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

  int columns() const override { return sqlite3_column_count(statement_); }
  std::string_view Name(int column) const override {
    return sqlite3_column_name(statement_, column);
  }
  SqlValue Value(int column) const override {
    switch (sqlite3_column_type(statement_, column)) {
      case SQLITE_FLOAT: return Real(column);
      case SQLITE_TEXT: return Bytes(column);
      case SQLITE_BLOB: return Blob{Bytes(column)};
      default: return Integer(column);
    }
  }

 private:
  sqlite3_stmt* statement_;
};

// A file in WAL mode. It holds one schema, and only one server has it open, so it needs no fence.
class Sqlite final : public Database {
 public:
  explicit Sqlite(std::string path) : path_(std::move(path)) {}

  ~Sqlite() override {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(handle_);
  }

  Status Open() {
    // Create the file with mode 0600. An existing one must not be opened here, because closing any
    // descriptor of it would release SQLite's locks.
    if (!Exists(path_)) RETURN_IF_ERROR(OpenFile(path_, O_RDWR | O_CREAT).status());
    if (sqlite3_open_v2(path_.c_str(), &handle_, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        nullptr) != SQLITE_OK) {
      return LastError();
    }
    sqlite3_busy_timeout(handle_, kBusyTimeoutMs);
    // Debian's SQLite would overwrite every deleted page, which doubles the cost of retention.
    RETURN_IF_ERROR(RunScript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
        "PRAGMA temp_store = MEMORY"));
    return LimitWal(kWalLimitBytes);
  }

  bool is_postgres() const override { return false; }
  const std::string& name() const override { return path_; }

  Result<int64_t> FormatOf(const Schema& /*schema*/) override {
    return QueryInteger("PRAGMA user_version");
  }

  Status Run(std::string_view sql, const SqlValues& values = {}) override {
    return Query(sql, values, [](const SqlRow& /*row*/) { return true; });
  }

  Result<int64_t> Change(std::string_view sql, const SqlValues& values) override {
    RETURN_IF_ERROR(Run(sql, values));
    return sqlite3_changes64(handle_);
  }

  Status Query(std::string_view sql, const SqlValues& values, const VisitRow& visit) override {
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
      } while (code == SQLITE_ROW && visit(SqliteRow(statement)));
    }
    Status status = code == SQLITE_ROW || code == SQLITE_DONE ? Ok() : LastError();
    sqlite3_reset(statement);
    return status;
  }

  Status Transaction(const std::function<Status()>& body) override {
    return RunInTransaction("BEGIN IMMEDIATE", body);
  }
  Status ReadTransaction(const std::function<Status()>& body) override {
    return RunInTransaction("BEGIN", body);
  }

  // Pads the write-ahead log to its usual size. A sync is a third faster when the file need not
  // grow.
  void PrepareForCommits() override {
    // SQLite restarts the write-ahead log after 1,000 pages, and treats zeros as its end.
    constexpr int64_t kWalBytes = 4200 * kKiB;
    const auto wal = OpenFile(path_ + "-wal", O_WRONLY | O_APPEND);
    if (!wal.ok()) return;
    // Write page by page. After larger writes the kernel would also sync in larger units.
    const std::string page(4 * kKiB, '\0');
    for (int64_t size = lseek(wal->get(), 0, SEEK_END); size < kWalBytes;
         size += std::ssize(page)) {
      if (!WriteAll(wal->get(), page)) return;
    }
  }

  Status ReserveSpace(int64_t bytes, int64_t reserve) override {
    if (!wal_reserve_) {
      Result<WalReserve> opened = WalReserve::Open(path_);
      // The process may be out of descriptors, for instance. Then commit without a reserve.
      if (!opened.ok()) return Ok();
      wal_reserve_ = *std::move(opened);
    }
    // SQLite truncates a long write-ahead log to this limit, which must leave the reserve in place.
    RETURN_IF_ERROR(LimitWal(kWalLimitBytes + reserve / kMiB * kMiB));
    // The thirty-second covers the header that each page has in the write-ahead log.
    const int64_t wanted = bytes + bytes / 32 + kCommitOverhead + reserve;
    if (wal_reserve_->AllocateFromEnd(wanted) ||
        (RestartWal() && wal_reserve_->AllocateFromStart(wanted)))
      return Ok();
    return DiskIsFull();
  }

 private:
  Status LimitWal(int64_t bytes) {
    if (std::exchange(wal_limit_, bytes) == bytes) return Ok();
    return RunScript(fmt::format("PRAGMA journal_size_limit = {}", bytes));
  }

  // Checkpoints without waiting for readers. True if the next commit will be written at the start
  // of the write-ahead log.
  bool RestartWal() {
    sqlite3_busy_timeout(handle_, 0);
    const int code =
        sqlite3_wal_checkpoint_v2(handle_, nullptr, SQLITE_CHECKPOINT_RESTART, nullptr, nullptr);
    sqlite3_busy_timeout(handle_, kBusyTimeoutMs);
    return code == SQLITE_OK;
  }

  Status DiskIsFull() const {
    return Error(Code::kResourceExhausted, "the disk that holds {} is full", path_);
  }

  Status ApplyFormat(const Schema& schema, size_t version) override {
    RETURN_IF_ERROR(RunScript(schema.formats[version - 1].sqlite));
    return RunScript(fmt::format("PRAGMA user_version = {}", version));
  }

  Status RunInTransaction(const char* begin, const std::function<Status()>& body) {
    RETURN_IF_ERROR(Run(begin));
    Status status = body();
    if (status.ok()) status = Run("COMMIT");
    if (sqlite3_get_autocommit(handle_) == 0) RETURN_IF_ERROR(Run("ROLLBACK"));
    return status;
  }

  Status RunScript(const std::string& sql) {
    return sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? Ok()
                                                                                      : LastError();
  }

  Status LastError() const {
    const int system_error = errno;
    const int code = sqlite3_extended_errcode(handle_);
    if (code == SQLITE_FULL || code == SQLITE_IOERR_SHMSIZE ||
        (code == SQLITE_IOERR_WRITE && (system_error == EDQUOT || system_error == EFBIG))) {
      return DiskIsFull();
    }
    if ((code & 0xFF) == SQLITE_CORRUPT || code == SQLITE_NOTADB)
      return Error(Code::kDataLoss, "{} is damaged: {}", path_, sqlite3_errmsg(handle_));
    return Error(Code::kInternal, "{}: {} (SQLite code {})", path_, sqlite3_errmsg(handle_), code);
  }

  std::string path_;
  sqlite3* handle_ = nullptr;
  StringMap<sqlite3_stmt*> statements_;
  int64_t wal_limit_ = 0;
  std::optional<WalReserve> wal_reserve_;
};

}  // namespace

Result<std::unique_ptr<Database>> OpenSqlite(const Path& file) {
  auto database = std::make_unique<Sqlite>(file);
  RETURN_IF_ERROR(database->Open());
  return database;
}

}  // namespace berth
