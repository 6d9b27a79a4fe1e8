// The index by which backfill finds the lanes that may fit, without a look at all the others.
#pragma once

#include <memory>
#include <vector>

#include "scheduler/backlog/fit_vector.h"
#include "scheduler/backlog/job_order.h"

namespace berth::scheduler {

// One account's lanes in one pool, in a B+ tree by key. Each subtree has the skyline of its lanes'
// needs, so a search skips those in which nothing fits.
class LaneIndex {
 public:
  struct Entry {
    FitVector need;
    JobOrderKey key;
    LaneHead head;
    bool untried = false;  // It may fit on any node, and not only on those that have been freed.
  };

  // What a search is for: a need that is within `limit`, and is untried or within one of `rooms`.
  struct Query {
    JobOrderKey from;    // The search starts here,
    bool after = false;  // or just after it.
    const Rooms& rooms;
    const FitVector& limit;
  };

  // The index must not be empty.
  const JobOrderKey& first() const { return first_; }

  void Insert(const Entry& entry);
  // For these two, the key must be present. Erase returns whether the lane was untried.
  bool Erase(const JobOrderKey& key);
  void MarkTried(const JobOrderKey& key);

  // The first entry that matches, or null. It is valid until the index changes.
  const Entry* Find(const Query& query) { return Find(root_, query); }

 private:
  // A subtree. A leaf has entries, and any other has children.
  struct Branch {
    JobOrderKey least;  // Keys from here on belong to it. A first child takes lesser keys too.
    // Erasing a lane leaves `needs` as it is. It is made exact when it has misled a search.
    Needs needs;
    bool is_loose = false;
    int32_t untried = 0;
    std::vector<Entry> entries;
    std::vector<Branch> children;
  };

  static const Entry* Find(Branch& branch, const Query& query);
  static void Insert(Branch& branch, const Entry& entry);
  static bool Erase(Branch& branch, const JobOrderKey& key);
  static bool MarkTried(Branch& branch, const JobOrderKey& key);
  static std::vector<Branch>::iterator ChildFor(Branch& branch, const JobOrderKey& key);
  static Branch SplitOffHalf(Branch& branch);
  static void Summarize(Branch& branch);

  Branch root_;
  JobOrderKey first_ = JobOrderKey::Last();
};

}  // namespace berth::scheduler
