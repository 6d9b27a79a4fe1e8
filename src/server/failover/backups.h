// Copies of a whole store: backup, restore, and migration from SQLite to PostgreSQL.
#pragma once

#include "server/failover/recovery.h"

namespace berth {

// Identifies the state that a backup or a migration has copied.
struct CopyInfo {
  std::string cluster_id;
  uint64_t sequence = 0;  // The last row of the log in the copy.
  Time time;
};

// Writes a backup file. Servers may keep running meanwhile. The file holds everything that was
// acknowledged before the call.
Result<CopyInfo> BackUp(const Stores& from, const Path& file);

// Loads a backup file into `to`, which must hold no cluster and be used by no server. After an
// error `to` still holds no cluster.
Result<CopyInfo> Restore(const Path& file, const Stores& to);
// Like Restore, but reads from other stores. No server may be using `from`, because its later
// commits would be lost.
Result<CopyInfo> CopyStores(const Stores& from, const Stores& to);

// Records in the state folder that its cluster is stored in PostgreSQL.
Status MarkMoved(const StateFolder& folder, const Location& database,
                 const std::string& cluster_id);
// Fails after MarkMoved, so that SQLite files left in the folder are not taken for the current
// state.
Status CheckNotMoved(const StateFolder& folder);
// Fails if MarkMoved has recorded a cluster that `database` does not hold. A wrong or emptied
// database would otherwise start a new cluster silently.
Status CheckHoldsCluster(const StateFolder& folder, const Location& database);

}  // namespace berth
