#include "store/database.h"

#include "store/drivers.h"

namespace berth {

Status Database::Migrate(const Schema& schema, std::optional<size_t> version) {
  const auto wanted = static_cast<int64_t>(version.value_or(schema.formats.size()));
  return Transaction([&] {
    RETURN_IF_ERROR(LimitIdleTime());
    RETURN_IF_ERROR(LockFormats());
    ASSIGN_OR_RETURN(int64_t found, FormatOf(schema));
    if (found < 0 || found > wanted) {
      return Error(Code::kFailedPrecondition,
                   "{} has format version {}, and this berth reads up to {}; use a newer berth",
                   name(), found, wanted);
    }
    while (found < wanted) RETURN_IF_ERROR(ApplyFormat(schema, ++found));
    return Ok();
  });
}

Result<int64_t> Database::QueryInteger(std::string_view sql, const SqlValues& values) {
  int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const SqlRow& row) {
    number = row.Integer(0);
    return false;
  }));
  return number;
}

Location Location::OfFile(Path file) {
  Location location;
  location.name_ = file.string();
  location.file_ = std::move(file);
  return location;
}

Result<Location> Location::OfUrl(const std::string& url) {
  Location location;
  location.url_ = url;
  ASSIGN_OR_RETURN(location.name_, DescribePostgresUrl(url));
  return location;
}

Location Location::WithTimeout(Duration timeout, std::function<bool()> is_wanted) const {
  Location location = *this;
  location.timeout_ = timeout;
  location.is_wanted_ = std::move(is_wanted);
  return location;
}

Result<std::unique_ptr<Database>> Location::Open() const {
  return is_postgres() ? OpenPostgres(url_, *this) : OpenSqlite(file_);
}

Status ReaderPool::WithConnection(const std::function<Status(Database&)>& use) const {
  std::unique_ptr<Database> database;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    database = std::move(idle_.back());
    idle_.pop_back();
  }
  if (database == nullptr) {
    ASSIGN_OR_RETURN(database, location_.Open());
  }
  Status status = use(*database);
  // Each connection has a cache, so those of a burst are closed. That happens outside the lock.
  constexpr size_t kMaxIdle = 12;
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMaxIdle) idle_.push_back(std::move(database));
  return status;
}

}  // namespace berth
