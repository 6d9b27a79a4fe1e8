#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "agent/host/journal.h"
#include "base/time.h"

namespace berth {

// Notices that a keeper has stopped, and finds the runs that it will never start. Not thread-safe.
//
// The keeper writes a run to its journal, and then starts it only if the launch is younger than
// kKeeperPatience. So an older launch that is not in the journal can safely go to another node.
class KeeperWatchdog {
 public:
  void NoteLaunch(RunId run, SteadyTime sent_at) { unconfirmed_.try_emplace(run, sent_at); }
  void NoteReport(RunId run) { unconfirmed_.erase(run); }
  // True if a ping is to be sent now.
  bool TakePing(SteadyTime now);
  // The keeper has read all that was sent up to that ping.
  void NotePong(SteadyTime ping_sent_at);

  bool IsSilent(SteadyTime now) const;
  bool HasLateLaunches(SteadyTime now) const;
  // Forgets the launches that were late at `now`, and returns those that are not in `journal`. That
  // must have been read after `now`.
  std::vector<RunId> TakeUnread(SteadyTime now, const Journal& journal);

 private:
  absl::flat_hash_map<RunId, SteadyTime> unconfirmed_;
  std::optional<SteadyTime> unanswered_since_;
  SteadyTime ping_at_;
};

}  // namespace berth
