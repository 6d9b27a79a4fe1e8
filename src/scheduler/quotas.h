// Queues' limits, and the pools' floating resources, which are limits on the root of the tree.
#pragma once

#include "scheduler/pool.h"

namespace berth::scheduler {

// Makes them anew, with no usage.
void SetQuotas(Share& share);
// Has the fractions below this share follow the pool's capacity.
void RescaleQuotas(Share& share);

// Work that is about to be placed, as quotas see it.
struct QuotaAsk {
  const Shape& shape;
  const Resources& size;
  // It is the account's first job that could start. If the account keeps room or a quota, what
  // others keep is no bar to that job, or two could wait for each other.
  bool in_turn = false;
  // What counts is the usage once the runs that are leaving have gone.
  bool later = false;
};

struct Bar {
  explicit operator bool() const { return quota != nullptr; }

  Share* share = nullptr;
  Quota* quota = nullptr;
};

// The first quota, from the account up, that has no room for it.
Bar FindBar(Share& account, const QuotaAsk& ask);
// Whether it is, or on some nodes would be, larger than a whole quota.
bool ExceedsQuota(const Share& account, const Prospect& prospect);

// Keeps the quota for the job, unless it is kept for another account's. An account keeps for one
// job at a time.
void Keep(Share& account, const Bar& bar, JobId job, const Prospect& prospect);
void ReleaseKept(Share& account);

}  // namespace berth::scheduler
