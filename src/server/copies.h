#pragma once

// Backups, and the move from SQLite to PostgreSQL.

#include "server/recovery.h"

namespace berth {

// What a copy holds.
struct Copied {
  std::string cluster_id;
  uint64_t sequence = 0;  // Its last row.
  Time time;
};

// Servers may go on writing meanwhile. All that was acknowledged before the call is in the file.
Result<Copied> BackUp(const Stores& from, const Path& file);

// Both need stores that hold no cluster, and that no server uses. After an error they still hold
// none.
Result<Copied> Restore(const Path& file, const Stores& to);
// No server may use `from` either, so that nothing is lost.
Result<Copied> CopyStores(const Stores& from, const Stores& to);

// A folder whose store is in PostgreSQL says so, and what it still holds is then refused.
Status MarkMoved(const StateFolder& folder, const Location& database,
                 const std::string& cluster_id);
Status CheckNotMoved(const StateFolder& folder);
// So that a database that is mistaken or has been emptied does not become a new cluster.
Status CheckHoldsCluster(const StateFolder& folder, const Location& database);

}  // namespace berth
