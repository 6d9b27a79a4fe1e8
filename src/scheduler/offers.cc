#include "scheduler/offers.h"

#include <algorithm>
#include <cmath>

#include "model/names.h"
#include "scheduler/backlog.h"
#include "scheduler/placer.h"
#include "scheduler/victims.h"

namespace berth {

bool OfferSize::FitsIn(const OfferSize& other) const {
  return shared.FitsIn(other.shared) && std::ranges::all_of(reserved, [&](const auto& part) {
           const auto theirs = other.reserved.find(part.first);
           return part.second.FitsIn(theirs != other.reserved.end() ? theirs->second : Resources());
         });
}

void OfferSize::Add(const OfferSize& other, int64_t times) {
  shared.Add(other.shared, times);
  for (const auto& [queue, amounts] : other.reserved) reserved[queue].Add(amounts, times);
}

namespace scheduler {
namespace {

// Has `change(name, amount)` give each resource's new amount.
template <class Change>
void Transform(Resources& resources, Change change) {
  resources.cpu_millis = change(kCpu, resources.cpu_millis);
  resources.memory_bytes = change(kMemory, resources.memory_bytes);
  resources.gpu_millis = change(kGpu, resources.gpu_millis);
  for (auto& [name, amount] : resources.named) amount = change(name, amount);
  std::erase_if(resources.named, [](const auto& entry) { return entry.second == 0; });
}

bool HasGpus(const Site& site) {
  return site.has_gpus || std::ranges::any_of(site.spec().reserved(), [](const v1::Reserved& part) {
           return !part.gpus().empty();
         });
}

class Search {
 public:
  Search(const Share& account, const Prospect& prospect, bool to_share, Time now)
      : account_(account),
        prospect_(prospect),
        appetite_(*prospect.known->appetite),
        least_(prospect.shape->total),
        access_(Access::Of(*prospect.shape, now, nullptr)),
        victims_(account, prospect, access_, /*protected_fraction=*/1, now),
        to_share_(to_share) {
    if (!to_share) return;
    Resources unused = account.pool->capacity;
    Transform(unused, [&](std::string_view name, int64_t all) {
      const int64_t fair = std::llround(account.fair * static_cast<double>(all));
      return std::max<int64_t>(fair - account.used.Amount(name), 0);
    });
    // Or a share of half a GPU would never be offered one.
    unused.gpu_millis += kWholeGpu - 1;
    if (least_.FitsIn(unused)) unused_ = std::move(unused);
  }

  std::optional<Offer> On(Site& site) const {
    if (!IsCandidate(site, prospect_, prospect_.parts.front()) ||
        (HasGpus(site) && !appetite_.terms.takes_gpu_nodes))
      return std::nullopt;
    if (auto offer = Size(site, {})) return offer;
    if (site.grants == 0 || site.hold != nullptr) return std::nullopt;
    std::vector<Victim> displaced;
    for (const Occupant& occupant : site.occupants) {
      if (occupant.offered == nullptr || occupant.offered->taker == appetite_.terms.taker) continue;
      if (occupant.offered->yields ? appetite_.terms.yields : !HasBetterClaim(occupant)) continue;
      if (const auto victim = victims_.Consider(site, occupant, displaced))
        displaced.push_back(*victim);
    }
    return displaced.empty() ? std::nullopt : Size(site, displaced);
  }

 private:
  bool HasBetterClaim(const Occupant& other) const {
    if (other.id.number > appetite_.woke_after) return false;
    return !to_share_ ||
           (unused_ && IsExposed(other.account->DominantShare(), other.account->fair, 1));
  }

  std::optional<Offer> Size(Site& site, std::span<const Victim> displaced) const {
    if (displaced.empty() && site.Open().amounts.cpu_millis < least_.cpu_millis &&
        site.spec().reserved().empty())
      return std::nullopt;
    Offer offer{&site};
    Room room = site.Open();
    for (const Victim& victim : displaced) {
      room.Add(victim.occupant.portion(), victim.occupant.gpus, 1);
      offer.displaced.push_back(victim.occupant.id);
    }
    Resources allowed = room.amounts;
    allowed.gpu_millis = std::ranges::count(room.gpus, kWholeGpu) * kWholeGpu;
    Transform(allowed,
              [&](std::string_view name, int64_t amount) { return Allowed(name, amount); });
    Resources cut = allowed;
    if (unused_)
      Transform(cut, [&](std::string_view name, int64_t amount) {
        return std::min(amount, unused_->Amount(name));
      });

    offer.size.reserved = ReservedLeft(site, offer.displaced);
    // If it has declined its share of the node, it may have a use for the whole.
    if (!Fill(offer, cut) && (!displaced.empty() || !Fill(offer, allowed))) return std::nullopt;
    offer.gpus = room.ChooseDevices(offer.size.shared.gpu_millis);
    offer.spare_cpu_millis = allowed.cpu_millis - offer.size.shared.cpu_millis;
    return offer;
  }

  // Says whether the offer is then worth making.
  bool Fill(Offer& offer, Resources shared) const {
    shared.gpu_millis -= shared.gpu_millis % kWholeGpu;
    Resources total;
    for (const auto& [queue, amounts] : offer.size.reserved) total.Add(amounts);
    // Memory without CPUs would only make some frameworks decline the rest.
    if (least_.FitsIn(total) && !least_.FitsIn(shared)) shared = {};
    total.Add(shared);
    offer.size.shared = std::move(shared);
    return least_.FitsIn(total) && !IsDeclined(*offer.site, offer.size);
  }

  int64_t Allowed(std::string_view name, int64_t amount) const {
    for (const Share* share = &account_; share != nullptr; share = share->parent) {
      for (const Quota& quota : share->quotas) {
        if (quota.resource == name && (quota.priority_class.empty() ||
                                       quota.priority_class == prospect_.shape->lead().class_name))
          amount = std::min(amount,
                            quota.amount - quota.kept - std::max(quota.used_now, quota.used_later));
      }
    }
    return std::max<int64_t>(amount, 0);
  }

  ReservedAmounts ReservedLeft(const Site& site, std::span<const JobId> displaced) const {
    ReservedAmounts left;
    for (const v1::Reserved& part : site.spec().reserved()) {
      if (!IsWithinQueue(account_.queue->settings->name(), part.queue())) continue;
      Resources amounts = Resources::From(part.resources());
      for (const Occupant& occupant : site.occupants) {
        const auto held = occupant.needs().reserved.find(part.queue());
        if (held != occupant.needs().reserved.end() &&
            std::ranges::count(displaced, occupant.id) == 0)
          amounts.Add(held->second, -1);
      }
      // A node can come back with less than its runs hold.
      Transform(amounts, [](std::string_view /*name*/, int64_t amount) {
        return std::max<int64_t>(amount, 0);
      });
      if (amounts != Resources()) left[part.queue()] = std::move(amounts);
    }
    return left;
  }

  bool IsDeclined(const Site& site, const OfferSize& size) const {
    const auto found = appetite_.declined.find(site.id());
    return found != appetite_.declined.end() &&
           std::ranges::any_of(found->second,
                               [&](const OfferSize& one) { return size.FitsIn(one); });
  }

  const Share& account_;
  const Prospect& prospect_;
  const Appetite& appetite_;
  const Resources& least_;
  Access access_;
  Victims victims_;
  bool to_share_;
  std::optional<Resources> unused_;
};

}  // namespace

std::optional<Offer> FindOffer(const Share& account, Prospect& prospect, bool to_share, Time now) {
  const Search search(account, prospect, to_share, now);
  const std::span<Site* const> sites = prospect.pool->room.GrownSince(prospect.closed_until)
                                           .value_or(prospect.parts.front().nodes->sites);
  for (size_t left = sites.size(); left > 0; --left) {
    if (auto offer = search.On(*sites[prospect.next_site++ % sites.size()])) return offer;
  }
  return std::nullopt;
}

Resources CountedOf(const Resources& offered, const Resources& capacity) {
  const auto part = [&](std::string_view name) {
    return static_cast<double>(offered.Amount(name)) /
           static_cast<double>(std::max<int64_t>(capacity.Amount(name), 1));
  };
  const double fraction = std::min(part(kCpu), part(kMemory));
  Resources counted = offered;
  Transform(counted, [&](std::string_view name, int64_t amount) {
    return std::min<int64_t>(amount,
                             std::llround(fraction * static_cast<double>(capacity.Amount(name))));
  });
  return counted;
}

}  // namespace scheduler
}  // namespace berth
