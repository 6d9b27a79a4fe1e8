#include "scheduler/accounts.h"

#include <algorithm>
#include <cmath>

#include "model/names.h"
#include "scheduler/quotas.h"

namespace berth::scheduler {
namespace {

Share*& SlotFor(std::vector<Share*>& shares, const Pool& pool) {
  shares.resize(std::max(shares.size(), pool.index + 1));
  return shares[pool.index];
}

Share& AddChild(Share& parent, ShareKind kind, KnownQueue& queue) {
  Share& child = *parent.children.emplace_back(std::make_unique<Share>());
  child.pool = parent.pool;
  child.parent = &parent;
  child.queue = &queue;
  child.kind = kind;
  child.depth = parent.depth + 1;
  return child;
}

void Configure(Share& share) {
  share.weight = share.queue->settings->weight();
  SetQuotas(share);
  MarkChanged(share);
  ++share.pool->layout;
  share.pool->Disturb();
}

Share& ShareOf(KnownQueue& queue, Pool& pool) {
  if (Share* known = SlotFor(queue.shares, pool)) return *known;
  Share& parent = queue.parent != nullptr ? ShareOf(*queue.parent, pool) : pool.root;
  Share& share = AddChild(parent, ShareKind::kQueue, queue);
  queue.shares[pool.index] = &share;
  Configure(share);
  return share;
}

}  // namespace

void TokenBucket::SetLimit(const v1::RateLimit& limit) {
  const bool was_off = per_second_ == 0;
  per_second_ = limit.per_second();
  burst_ = limit.burst() > 0 ? static_cast<double>(limit.burst()) : std::ceil(per_second_);
  tokens_ = was_off ? burst_ : std::min(tokens_, burst_);
}

std::optional<SteadyTime> TokenBucket::Refill(SteadyTime now) {
  const double passed = Seconds(now - std::exchange(filled_at_, now));
  tokens_ = std::min(burst_, tokens_ + per_second_ * passed);
  if (tokens_ >= 1 - 1e-9) return std::nullopt;
  return now +
         std::chrono::ceil<Duration>(std::chrono::duration<double>((1 - tokens_) / per_second_));
}

void CountStarts(TokenBucket& of_server, KnownQueue& queue, int64_t starts) {
  of_server.Take(starts);
  for (KnownQueue* above = &queue; above != nullptr; above = above->parent)
    above->rate.Take(starts);
}

KnownQueue* Accounts::Find(const std::string& name) {
  const auto found = queues_.find(name);
  return found == queues_.end() ? nullptr : found->second.get();
}

KnownQueue& Accounts::Set(const std::shared_ptr<const v1::Queue>& settings) {
  KnownQueue* queue = Find(settings->name());
  if (queue == nullptr) {
    queue = (queues_[settings->name()] = std::make_unique<KnownQueue>()).get();
    queue->parent = Find(std::string(ParentQueue(settings->name())));
    queue->cordoned = queue->parent != nullptr && queue->parent->cordoned;
    queue->everyone = {.id = ++parties_, .queue = queue};
  }
  queue->settings = settings;
  queue->rate.SetLimit(settings->rate_limit());
  for (Share* share : queue->shares) {
    if (share != nullptr) Configure(*share);
  }
  return *queue;
}

void Accounts::Erase(const std::string& name) {
  for (Share* share : Find(name)->shares) {
    if (share == nullptr) continue;
    std::erase_if(share->parent->children, [&](const auto& child) { return child.get() == share; });
  }
  queues_.erase(name);
}

Party& Accounts::PartyOf(const Template& shared) {
  KnownQueue& queue = *queues_.find(shared.queue)->second;
  if (!queue.settings->fair_users()) return queue.everyone;
  const auto [entry, is_new] = queue.users.try_emplace(shared.user());
  if (is_new) entry->second = {.id = ++parties_, .queue = &queue, .user = shared.user()};
  return entry->second;
}

Share& Accounts::OpenAccount(Party& party, Pool& pool) {
  KnownQueue& queue = *party.queue;
  Share& account = party.user ? AddChild(AccountOf(queue.everyone, pool), ShareKind::kUser, queue)
                              : AddChild(ShareOf(queue, pool), ShareKind::kOwnJobs, queue);
  account.user = party.user.value_or("");
  SlotFor(party.accounts, pool) = &account;
  return account;
}

}  // namespace berth::scheduler
