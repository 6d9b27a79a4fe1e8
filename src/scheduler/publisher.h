#pragma once

#include <array>
#include <string>
#include <vector>

#include "scheduler/outlook.h"
#include "scheduler/preemption.h"

namespace berth::scheduler {

// Keeps the outlook, at a cost that follows what has changed since it was last asked for.
class Publisher {
 public:
  Publisher(Cluster& cluster, std::shared_ptr<const Policy> policy)
      : cluster_(cluster), outlook_{.policy = std::move(policy)} {}

  // A round lasts from a pass on an idle scheduler until it has nothing more to do.
  void NotePass(const Pool& pool, Time now);
  void EndRound() { in_round_ = false; }
  void NoteStart(const Share& account, const Seat& seat);
  void NoteEviction(const Site& site, const Occupant& occupant);

  // Its shares must still exist.
  void ForgetQueue(const KnownQueue& queue);

  const Outlook& Publish();

 private:
  struct Entry {
    std::pair<Scope, std::string> key;
    Activity activity;
    bool changed = false;
  };

  template <class Update>
  void Note(const Share& account, const Site& site, Update update);
  void PublishPool(Pool& pool);

  Cluster& cluster_;
  Outlook outlook_;
  RoundTally round_;
  bool in_round_ = false;
  std::vector<RoundTally> latest_;                            // By the index of the pool.
  std::array<StringMap<std::unique_ptr<Entry>>, 3> entries_;  // By scope.
  std::vector<Entry*> changed_;
};

}  // namespace berth::scheduler
