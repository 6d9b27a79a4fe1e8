#include "scheduler/preemption.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "scheduler/quotas.h"

namespace berth::scheduler {
namespace {

// The search for one member ends at so many nodes that would do, and the search for a gang's domain
// at so many that would not.
constexpr int kChoices = 16;

Access AccessOf(const Newcomer& newcomer, Time now) {
  Access access = Access::Of(*newcomer.prospect.shape, now, newcomer.own);
  // Nobody is evicted for a run that may be evicted in turn, or whose start has no known time.
  access.evictable = false;
  access.ends = Time::max();
  return access;
}

// Calls `visit(Site&, JobId)` for the members of a group until it returns false.
template <class Visit>
bool ForEachIn(const Victims::Group& group, VictimOrder from, Visit visit) {
  const auto& victims = group.account->victims;
  for (auto at = victims.lower_bound(from);
       at != victims.end() && at->first.tier == group.loss.tier; ++at) {
    if (!visit(*at->second, at->first.id)) return false;
  }
  return true;
}

// One try, within one domain if the gang needs that. All of it is undone when it goes.
class Attempt {
 public:
  Attempt(Cluster& cluster, const Newcomer& newcomer, const Access& access, const Victims& victims,
          int64_t& visits)
      : cluster_(cluster),
        newcomer_(newcomer),
        prospect_(newcomer.prospect),
        access_(access),
        victims_(victims),
        visits_(visits),
        draft_(cluster, /*at_once=*/false) {}
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() {
    for (const Eviction& eviction : evictions_) Undo(eviction);
  }

  bool Run(std::optional<std::span<Site* const>> domain, Plan& plan) {
    domain_ = domain;
    for (const Prospect::Part& part : prospect_.parts) {
      hopeless_.clear();
      resume_.clear();
      may_fit_ = prospect_.open || prospect_.shape->members > 1 || access_.own != nullptr;
      for (int64_t member = 0; member < part.count; ++member) {
        if (!SeatMember(part)) return false;
      }
    }
    size_ = SizeOf(draft_.seats());
    while (const Bar bar = BarLeft()) {
      if (!EvictWithin(bar)) return false;
    }
    Spare();
    plan.seats = draft_.seats();
    plan.victims.clear();
    for (const Eviction& eviction : evictions_) plan.victims.push_back(eviction.victim);
    return true;
  }

 private:
  struct Eviction {
    Victim victim;
    std::vector<std::pair<Site*, JobId>> runs;
  };

  Bar BarLeft() const {
    return FindBar(newcomer_.account, {*prospect_.shape, size_, newcomer_.in_turn, /*later=*/true});
  }

  bool IsInReach(const Site& site, const Prospect::Part& part) const {
    return IsCandidate(site, prospect_, part) &&
           (!domain_ || std::ranges::binary_search(*domain_, site.id(), {}, &Site::id));
  }

  bool SeatMember(const Prospect::Part& part) {
    std::optional<Seat> seat;
    if (may_fit_) seat = FindSeat(cluster_, prospect_, part, access_, domain_);
    may_fit_ = seat.has_value();
    if (!seat) seat = SeatInFreedRoom(part);
    if (!seat && newcomer_.with_victims) seat = SeatByEviction(part);
    if (seat) draft_.Take(*seat, prospect_.shape->spread);
    return seat.has_value();
  }

  std::optional<Seat> SeatLater(Site& site, const Requirements& needs, bool with_reserved) const {
    const Portion portion = site.PortionOf(needs);
    const Room room = site.Later(with_reserved);
    if (!room.Fits(portion)) return std::nullopt;
    return Seat{&site, &needs, portion.memory_bytes,
                room.ChooseDevices(needs.resources.gpu_millis)};
  }

  std::optional<Seat> SeatInFreedRoom(const Prospect::Part& part) {
    std::optional<Seat> seat;
    const auto visit = [&](NodeId node) {
      Site& site = cluster_.site(node);
      ++visits_;
      if (IsInReach(site, part)) seat = SeatLater(site, *part.needs, access_.MayUse(site));
      return !seat;
    };
    const Resources& size = part.needs->resources;
    const FreeRoom& room = prospect_.pool->room;
    if (size.gpu_millis > 0) {
      room.soon_with_gpus().Ascend(size.gpu_millis, size.cpu_millis, visit);
    } else {
      room.soon().Ascend(size.cpu_millis, part.least_memory, visit);
    }
    return seat;
  }

  std::optional<Seat> SeatByEviction(const Prospect::Part& part) {
    struct Choice {
      Site* site;
      std::vector<Victim> victims;
      Victim::Loss loss;
    };
    std::vector<Choice> choices;
    const auto consider = [&](Site& site) {
      if (!IsInReach(site, part) || hopeless_.contains(site.id()) ||
          std::ranges::find(choices, &site, &Choice::site) != choices.end()) {
        return;
      }
      ++visits_;
      if (auto victims = victims_.On(site, *part.needs)) {
        Choice& choice = choices.emplace_back(Choice{&site, *std::move(victims)});
        for (const Victim& victim : choice.victims) choice.loss.Add(victim.loss);
      } else {
        hopeless_.insert(site.id());
      }
    };
    const auto consider_machine = [&](Site& site, JobId /*victim*/) {
      for (Site* sibling : site.Siblings()) consider(*sibling);
      return choices.size() < kChoices;
    };
    if (access_.own != nullptr) {
      for (Site* site : access_.own->sites) {
        if (!consider_machine(*site, {})) break;
      }
    }
    for (const Victims::Group& group : victims_.GroupsUnder(prospect_.pool->root)) {
      // Victims that were of no use to one member are of none to the next.
      VictimOrder& from =
          resume_.try_emplace({group.account, group.loss.tier}, VictimOrder{group.loss.tier})
              .first->second;
      const auto visit = [&](Site& site, JobId id) {
        if (choices.empty()) from = VictimOrder::Of(*site.Find(id));
        return consider_machine(site, id);
      };
      if (!ForEachIn(group, from, visit)) break;
    }

    std::ranges::stable_sort(choices, {}, &Choice::loss);
    for (const Choice& choice : choices) {
      for (const Victim& victim : choice.victims) Evict(victim);
      if (auto seat = SeatLater(*choice.site, *part.needs, /*with_reserved=*/true)) return seat;
      // Victims on another node of the machine were not enough: this node's own size binds.
      for (size_t left = choice.victims.size(); left > 0; --left) {
        Undo(evictions_.back());
        evictions_.pop_back();
      }
    }
    return std::nullopt;
  }

  bool EvictWithin(const Bar& bar) {
    if (!newcomer_.with_victims) return false;
    std::optional<Victim> best;
    for (const Victims::Group& group : victims_.GroupsUnder(*bar.share)) {
      ForEachIn(group, {group.loss.tier}, [&](Site& site, JobId id) {
        ++visits_;
        const Occupant& occupant = *site.Find(id);
        if (bar.quota->Taken(occupant.needs(), occupant.Size(), occupant.needs().floating) == 0) {
          return true;
        }
        const auto victim = victims_.Consider(site, occupant, {});
        if (victim && (!best || victim->loss < best->loss)) best = victim;
        return !victim;
      });
    }
    if (best) Evict(*best);
    return best.has_value();
  }

  void Evict(const Victim& victim) {
    Eviction& eviction = evictions_.emplace_back(Eviction{victim});
    ForEachRun(victim, [&](Site& site, JobId id) {
      if (site.Find(id)->HoldsLater()) eviction.runs.emplace_back(&site, id);
    });
    Redo(eviction);
  }

  void Redo(const Eviction& eviction) {
    for (const auto& [site, id] : eviction.runs)
      cluster_.SetKind(*site, id, Occupant::Kind::kLeaving);
  }

  void Undo(const Eviction& eviction) {
    for (const auto& [site, id] : eviction.runs)
      cluster_.SetKind(*site, id, eviction.victim.occupant.kind);
  }

  // A later victim, such as a gang, may have freed enough to make an earlier one needless.
  void Spare() {
    if (evictions_.size() < 2) return;
    std::ranges::stable_sort(evictions_, std::greater(),
                             [](const Eviction& eviction) { return eviction.victim.loss; });
    std::erase_if(evictions_, [&](const Eviction& eviction) {
      Undo(eviction);
      const bool needed = BarLeft() || std::ranges::any_of(eviction.runs, [&](const auto& run) {
                            const Site& site = *run.first;
                            return site.later.IsOverdrawn() ||
                                   (site.machine && site.machine->later.IsOverdrawn()) ||
                                   (site.hold != nullptr && !access_.MayUse(site));
                          });
      if (needed) Redo(eviction);
      return !needed;
    });
  }

  Cluster& cluster_;
  const Newcomer& newcomer_;
  const Prospect& prospect_;
  const Access& access_;
  const Victims& victims_;
  int64_t& visits_;
  Draft draft_;
  std::optional<std::span<Site* const>> domain_;
  std::vector<Eviction> evictions_;
  absl::flat_hash_set<NodeId> hopeless_;
  absl::flat_hash_map<std::pair<const Share*, int64_t>, VictimOrder> resume_;  // By group.
  bool may_fit_ = false;                                                       // In free room.
  Resources size_;
};

// One node of each domain that is worth trying, the likeliest first.
std::vector<const Site*> FindDomains(Cluster& cluster, const Newcomer& newcomer,
                                     const Victims& victims) {
  const Prospect& prospect = newcomer.prospect;
  std::vector<const Site*> samples;
  absl::btree_set<std::string_view> values;
  const auto add = [&](const Site& site, JobId /*victim*/) {
    const auto value = LabelOf(site.spec(), prospect.shape->uniform_label);
    if (value && prospect.parts.front().filter->Has(site.id()) && values.insert(*value).second) {
      samples.push_back(&site);
    }
    return samples.size() < kChoices;
  };
  if (newcomer.own != nullptr) add(*newcomer.own->sites.front(), {});
  prospect.pool->room.soon().Descend(
      [&](NodeId node) { return add(cluster.site(node), {}) && samples.size() < kChoices / 2; });
  if (!newcomer.with_victims) return samples;
  for (const Victims::Group& group : victims.GroupsUnder(prospect.pool->root)) {
    if (!ForEachIn(group, {group.loss.tier}, add)) break;
  }
  return samples;
}

}  // namespace

Resources SizeOf(std::span<const Seat> seats) {
  Resources size;
  for (const Seat& seat : seats) {
    size.Add(seat.needs->resources);
    size.memory_bytes += seat.memory_bytes - seat.needs->resources.memory_bytes;
  }
  return size;
}

bool FindVictims(Cluster& cluster, const Newcomer& newcomer, Time now, Plan& plan,
                 int64_t& visits) {
  const Prospect& prospect = newcomer.prospect;
  const Access access = AccessOf(newcomer, now);
  const Victims victims(newcomer.account, prospect, access, cluster.policy().protected_fraction,
                        now);
  const Bar bar = FindBar(newcomer.account,
                          {*prospect.shape, prospect.least, newcomer.in_turn, /*later=*/true});
  if (bar && (!newcomer.with_victims || victims.GroupsUnder(*bar.share).empty())) return false;

  if (prospect.shape->uniform_label.empty()) {
    return Attempt(cluster, newcomer, access, victims, visits).Run(std::nullopt, plan);
  }
  return std::ranges::any_of(FindDomains(cluster, newcomer, victims), [&](const Site* sample) {
    const std::vector<Site*> domain = DomainOf(*sample, prospect);
    visits += static_cast<int64_t>(domain.size());
    return Attempt(cluster, newcomer, access, victims, visits).Run(domain, plan);
  });
}

}  // namespace berth::scheduler
