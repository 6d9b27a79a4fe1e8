// Backup files. Their format does not depend on the database, so they also move a store between
// SQLite and PostgreSQL.
#pragma once

#include "berth/stored/backup.pb.h"
#include "store/database.h"

namespace berth {

using BackupSink = std::function<Status(const stored::BackupPart&)>;

// Passes every row of the schema's tables to `write`, in parts of about 1 MiB.
Status DumpTables(Database& database, const Schema& schema, const BackupSink& write);

// Inserts the rows of one part that DumpTables made.
Status LoadRows(Database& database, const stored::BackupPart& part);

// Writes the parts that `produce` passes to its sink, and then an end marker. The file appears
// under its name only when it is complete and synced. An existing file is replaced only if it is
// empty or a backup. Partial files that killed backups left in the same folder are removed.
Status WriteBackupFile(const Path& file, const std::function<Status(const BackupSink&)>& produce);

// Passes each part to `consume`. A damaged or truncated file gives kDataLoss with the offset, after
// the parts before the damage have been consumed.
Status ReadBackupFile(const Path& file, const BackupSink& consume);

}  // namespace berth
