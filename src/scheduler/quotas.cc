#include "scheduler/quotas.h"

#include <algorithm>

#include "model/policy.h"
#include "model/queue_rules.h"
#include "scheduler/accounts.h"

namespace berth::scheduler {
namespace {

void Rescale(Share& share) {
  const Pool& pool = *share.pool;
  for (Quota& quota : share.quotas) {
    if (quota.fraction) {
      quota.amount = PartOf(*quota.fraction, pool.capacity.Amount(quota.resource) +
                                                 pool.floating.Amount(quota.resource));
    }
  }
  share.eased_at = share.pool->Tick();
  MarkChanged(share);
}

}  // namespace

void SetQuotas(Share& share) {
  share.quotas.clear();
  if (share.queue == nullptr) {
    for (const auto& [name, amount] : share.pool->floating.named) {
      share.quotas.push_back({.resource = name, .amount = amount});
    }
  } else {
    for (const v1::Limit& limit : share.queue->settings->limits()) {
      if (!HoldsIn(*share.queue->settings, limit, share.pool->name)) continue;
      share.quotas.push_back(
          {.resource = limit.resource(),
           .priority_class = limit.priority_class(),
           .fraction = limit.has_fraction() ? std::optional(limit.fraction()) : std::nullopt,
           .amount = limit.amount()});
    }
  }
  Rescale(share);
}

void RescaleQuotas(Share& share) {
  if (!share.quotas.empty()) Rescale(share);
  for (const auto& child : share.children) RescaleQuotas(*child);
}

Bar FindBar(Share& account, const QuotaAsk& ask) {
  const Requirements& needs = ask.shape.lead();
  const bool keeps = ask.in_turn && (account.keeping != JobId() || account.reservation != nullptr);
  for (Share* share = &account; share != nullptr; share = share->parent) {
    for (Quota& quota : share->quotas) {
      const int64_t taken = quota.Taken(needs, ask.size, ask.shape.floating);
      if (taken == 0) continue;
      const int64_t used = std::max(quota.used_later, ask.later ? 0 : quota.used_now);

      if (used + taken > quota.amount ||
          (!keeps && quota.IsKeptFrom(quota.Taken(needs, ask.shape.total, ask.shape.floating),
                                      taken, needs.urgency))) {
        return {share, &quota};
      }
    }
  }
  return {};
}

bool ExceedsQuota(const Share& account, const Prospect& prospect) {
  for (const Share* share = &account; share != nullptr; share = share->parent) {
    for (const Quota& quota : share->quotas) {
      if (quota.Taken(prospect.shape->lead(), prospect.most, prospect.shape->floating) >
          quota.amount)
        return true;
    }
  }
  return false;
}

void Keep(Share& account, const Bar& bar, JobId job, const Prospect& prospect) {
  if (account.keeping != job) ReleaseKept(account);
  Quota& quota = *bar.quota;
  const int64_t taken =
      quota.Taken(prospect.shape->lead(), prospect.least, prospect.shape->floating);
  if (quota.kept > 0 || taken == 0) return;
  account.keeping = quota.kept_for = job;
  quota.kept = taken;
  quota.kept_urgency = prospect.shape->lead().urgency;
  MarkChanged(*bar.share);
}

void ReleaseKept(Share& account) {
  const JobId job = std::exchange(account.keeping, {});
  if (job == JobId()) return;
  for (Share* share = &account; share != nullptr; share = share->parent) {
    for (Quota& quota : share->quotas) {
      if (quota.kept_for != job) continue;
      quota.kept_for = {};
      quota.kept = 0;
      share->eased_at = share->pool->Tick();
      share->pool->Disturb();
      MarkChanged(*share);
    }
  }
}

}  // namespace berth::scheduler
