#pragma once

// Copies of a store that do not depend on its kind of database.

#include "berth/stored/backup.pb.h"
#include "store/database.h"

namespace berth {

using BackupSink = std::function<Status(const stored::BackupPart&)>;

// Every row of the schema's tables, in parts of about 1 MiB.
Status DumpTables(Database& database, const Schema& schema, const BackupSink& write);

// Adds the rows of a part that DumpTables made.
Status LoadRows(Database& database, const stored::BackupPart& part);

// `produce` gives its sink each part but the last. The file appears once it is whole and on disk.
// It replaces only an empty file or a backup. What killed backups left in its folder is removed.
Status WriteBackupFile(const Path& file, const std::function<Status(const BackupSink&)>& produce);

// kDataLoss, naming the place, if it is damaged or cut short. Earlier parts have been passed on
// then.
Status ReadBackupFile(const Path& file, const BackupSink& consume);

}  // namespace berth
