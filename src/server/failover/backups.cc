#include "server/failover/backups.h"

#include "base/os/system.h"
#include "base/strings.h"
#include "store/backup.h"

namespace berth {
namespace {

using Produce = std::function<Status(const BackupSink&)>;

constexpr int kMaxDumpAttempts = 20;
// A restore skips this many job numbers for each minute of the backup's age, on top of
// kNumbersSkipped.
constexpr int64_t kNumbersPerMinute = 1000;

struct Databases {
  static Result<Databases> Open(const Stores& stores) {
    Databases both;
    ASSIGN_OR_RETURN(both.log, stores.log.Open());
    ASSIGN_OR_RETURN(both.views, stores.views.Open());
    return both;
  }

  std::array<std::pair<Database*, const Schema*>, 2> Each() const {
    return {{{log.get(), &Log::schema()}, {views.get(), &Views::schema()}}};
  }

  std::unique_ptr<Database> log;
  std::unique_ptr<Database> views;
};

Result<CopyInfo> DescribeCopy(Database& log, Time time) {
  CopyInfo copied{.time = time};
  RETURN_IF_ERROR(
      log.Query("SELECT cluster_id, coalesce((SELECT max(sequence) FROM log), cut) FROM store", {},
                [&](const SqlRow& row) {
                  copied.cluster_id = row.Bytes(0);
                  copied.sequence = row.Integer(1);
                  return false;
                }));
  if (copied.cluster_id.empty()) return Error(Code::kNotFound, "{} holds no cluster", log.name());
  return copied;
}

// The log and the views are read in separate transactions, and so at different moments. The caller
// starts reading the views first, so that history has nothing that the log lacks. History must also
// have reached the log's snapshot, which leaves out settled jobs. If it has not, this writes
// nothing and returns nullopt, and the caller tries again.
Result<std::optional<CopyInfo>> DumpIfConsistent(const Databases& from, bool is_last_try,
                                                 const BackupSink& write) {
  stored::BackupPart first;
  first.set_time_us(Micros(WallNow()));
  ASSIGN_OR_RETURN(
      const int64_t in_history,
      from.views->QueryInteger(
          "SELECT min(sequence) FROM cursors WHERE sink IN ('history', 'control', 'watch_index')"));
  ASSIGN_OR_RETURN(const int64_t snapshot,
                   from.log->QueryInteger("SELECT snapshot_sequence FROM store"));
  // If history is still behind on the last try, the store itself lacks those jobs, and is copied as
  // it is.
  if (in_history < snapshot && !is_last_try) return std::nullopt;

  ASSIGN_OR_RETURN(const CopyInfo copied, DescribeCopy(*from.log, FromMicros(first.time_us())));
  for (const auto& [database, schema] : from.Each())
    (*first.mutable_formats())[schema->name] = schema->formats.size();
  RETURN_IF_ERROR(write(first));
  for (const auto& [database, schema] : from.Each())
    RETURN_IF_ERROR(DumpTables(*database, *schema, write));
  return copied;
}

Result<CopyInfo> Dump(const Stores& stores, const BackupSink& write) {
  if (!stores.log.is_postgres() && !Exists(stores.log.file()))
    return Error(Code::kNotFound, "there is no store at {}; name one with --state or --database",
                 stores.log.name());
  ASSIGN_OR_RETURN(const Databases from, Databases::Open(stores));
  for (const auto& [database, schema] : from.Each()) {
    ASSIGN_OR_RETURN(const int64_t format, database->FormatOf(*schema));
    if (format == 0) return Error(Code::kNotFound, "{} holds no cluster", database->name());
    if (format != std::ssize(schema->formats)) {
      return Error(
          Code::kFailedPrecondition,
          "{} has format version {}, and this berth copies version {}; use the server's own berth",
          database->name(), format, schema->formats.size());
    }
  }
  std::optional<CopyInfo> copied;
  for (int tries = 1; !copied; ++tries) {
    RETURN_IF_ERROR(from.views->ReadTransaction([&] {
      return from.log->ReadTransaction([&] {
        ASSIGN_OR_RETURN(copied, DumpIfConsistent(from, tries == kMaxDumpAttempts, write));
        return Ok();
      });
    }));
  }
  return *copied;
}

Status CheckUnused(const Databases& both) {
  Database& log = *both.log;
  ASSIGN_OR_RETURN(const int64_t format, log.FormatOf(Log::schema()));
  ASSIGN_OR_RETURN(const int64_t clusters,
                   format == 0 ? 0 : log.QueryInteger("SELECT count(*) FROM store"));
  // Refuse to overwrite a history whose log is gone: it may be the only record of the time since
  // the backup.
  const bool has_history =
      !log.is_postgres() &&
      both.views->QueryInteger("SELECT max(sequence) FROM cursors").value_or(0) > 0;
  if (clusters == 0 && !has_history) return Ok();
  return Error(Code::kAlreadyExists, "{} already holds a cluster; {}", log.name(),
               log.is_postgres()
                   ? "use another database, or first drop the schema 'berth' from this one"
                   : "choose another --state, or first move log.db* and history.db* away");
}

Status LoadPart(const Databases& to, const stored::BackupPart& part) {
  if (part.table().empty()) return Ok();
  for (const auto& [database, schema] : to.Each()) {
    if (std::ranges::count(schema->tables, part.table(), &Schema::Table::name) > 0)
      return LoadRows(*database, part);
  }
  return Error(Code::kDataLoss, "the backup has the unknown table {}", Quoted(part.table()));
}

// The schema's version in the copy whose first part this is.
size_t FormatIn(const stored::BackupPart& first, const Schema& schema) {
  const auto found = first.formats().find(schema.name);
  return found != first.formats().end() ? found->second : schema.formats.size();
}

Status EmptyTables(Database& database, const Schema& schema, size_t format) {
  for (const Schema::Table& table : schema.tables) {
    if (table.first_format <= format)
      RETURN_IF_ERROR(database.Run(fmt::format("DELETE FROM {}", table.name)));
  }
  return Ok();
}

// Fills empty stores with the parts that `produce` gives. The log's transaction commits last,
// because it holds the row that makes the stores a cluster. `finish` runs inside that transaction.
Result<CopyInfo> Load(const Stores& stores, const stored::BackupPart& first, const Produce& produce,
                      const std::function<Status(Database& log)>& finish) {
  ASSIGN_OR_RETURN(const Databases to, Databases::Open(stores));
  RETURN_IF_ERROR(CheckUnused(to));
  for (const auto& [database, schema] : to.Each())
    RETURN_IF_ERROR(database->Migrate(*schema, FormatIn(first, *schema)));
  RETURN_IF_ERROR(to.log->Transaction([&] {
    RETURN_IF_ERROR(to.views->Transaction([&] {
      for (const auto& [database, schema] : to.Each())
        RETURN_IF_ERROR(EmptyTables(*database, *schema, FormatIn(first, *schema)));
      return produce([&](const stored::BackupPart& part) { return LoadPart(to, part); });
    }));
    return finish(*to.log);
  }));
  return DescribeCopy(*to.log, FromMicros(first.time_us()));
}

Status CheckFormats(const stored::BackupPart& first, const Path& file) {
  for (const Schema* schema : {&Log::schema(), &Views::schema()}) {
    const auto found = first.formats().find(schema->name);
    if (found == first.formats().end() || found->second == 0)
      return Error(Code::kDataLoss, "{} does not say its format; use another backup",
                   file.string());
    if (found->second > schema->formats.size()) {
      return Error(Code::kFailedPrecondition,
                   "{} has format version {}, and this berth reads up to {}; use a newer berth",
                   file.string(), found->second, schema->formats.size());
    }
  }
  return Ok();
}

}  // namespace

Result<CopyInfo> BackUp(const Stores& from, const Path& file) {
  CopyInfo copied;
  RETURN_IF_ERROR(WriteBackupFile(file, [&](const BackupSink& write) {
    ASSIGN_OR_RETURN(copied, Dump(from, write));
    return Ok();
  }));
  return copied;
}

Result<CopyInfo> Restore(const Path& file, const Stores& to) {
  // Read the whole file once, so that damage is found before anything is created.
  std::optional<stored::BackupPart> first;
  RETURN_IF_ERROR(ReadBackupFile(file, [&](const stored::BackupPart& part) {
    if (!first) first = part;
    return Ok();
  }));
  RETURN_IF_ERROR(CheckFormats(first.value_or(stored::BackupPart()), file));

  const Time now = WallNow();
  const int64_t minutes =
      std::max<int64_t>(Micros(now) - std::max<int64_t>(first->time_us(), 0), 0) / 60'000'000;
  return Load(to, *first, std::bind_front(ReadBackupFile, file), [&](Database& log) {
    // Agents refuse an older epoch, and may have seen later ones than the backup has. The time in
    // seconds is higher than any of those.
    return log.Run(
        "UPDATE store SET epoch = CASE WHEN epoch < ?1 THEN ?1 ELSE epoch END, numbers_to_skip = "
        "numbers_to_skip + ?2",
        {Micros(now) / 1'000'000, kNumbersSkipped + minutes * kNumbersPerMinute});
  });
}

Result<CopyInfo> CopyStores(const Stores& from, const Stores& to) {
  stored::BackupPart first;
  first.set_time_us(Micros(WallNow()));
  return Load(
      to, first, [&](const BackupSink& write) { return Dump(from, write).status(); },
      [](Database& /*log*/) { return Ok(); });
}

Status MarkMoved(const StateFolder& folder, const Location& database,
                 const std::string& cluster_id) {
  return ReplaceFile(folder.moved(), fmt::format("{}\n{}\n", database.name(), cluster_id));
}

Status CheckHoldsCluster(const StateFolder& folder, const Location& database) {
  const std::string moved = ReadFile(folder.moved()).value_or("");
  const std::string_view wanted = Trim(SplitOnce(moved, '\n').after.value_or(""));
  if (wanted.empty()) return Ok();
  ASSIGN_OR_RETURN(const auto log, database.Open());
  ASSIGN_OR_RETURN(const int64_t format, log->FormatOf(Log::schema()));
  ASSIGN_OR_RETURN(
      const int64_t found,
      format == 0 ? 0
                  : log->QueryInteger("SELECT count(*) FROM store WHERE cluster_id = ?", {wanted}));
  if (found > 0) return Ok();
  return Error(Code::kFailedPrecondition,
               "{} does not hold the cluster {}, whose server this is; check --database, restore a "
               "backup, or choose another --state",
               database.name(), wanted);
}

Status CheckNotMoved(const StateFolder& folder) {
  const Result<std::string> moved = ReadFile(folder.moved());
  if (!moved.ok()) return Ok();
  return Error(Code::kFailedPrecondition,
               "the store in {} has been moved to {}; name that with --database",
               folder.path().string(), SplitOnce(*moved, '\n').before);
}

}  // namespace berth
