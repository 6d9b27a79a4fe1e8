#include "scheduler/placer.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

// So few nodes are looked at one by one, in place of an index.
constexpr size_t kFewNodes = 32;

struct Fit {
  // Reserved room comes first where that is harmless, which leaves other room to longer jobs.
  enum class Tier { kReserved, kPlain, kWithGpus, kBorrowed };

  bool operator<(const Fit& other) const {
    return std::tie(tier, cost, left) < std::tie(other.tier, other.cost, other.left);
  }

  Tier tier = Tier::kPlain;
  float cost = 0;
  RoomIndex::Entry left;
  Seat seat;
};

// A node that `is_chosen` has been compared with the others of its machine already.
std::optional<Fit> Assess(Site& site, const Prospect& prospect, const Prospect::Part& part,
                          const Access& access, bool is_chosen = false) {
  const auto gives_too_much = [&](const Site& one) {
    return part.needs->resources.memory_bytes == 0 &&
           part.needs->MemoryOn(one.capacity()) >= access.default_memory_below;
  };
  const auto room_for_it = [&](const Site& one) {
    return gives_too_much(one) ? Room() : access.RoomOn(one);
  };
  if (!IsCandidate(site, prospect, part) || gives_too_much(site) ||
      (!is_chosen && HasBetterSibling(site, prospect, part, room_for_it)))
    return std::nullopt;
  const Portion portion = site.PortionOf(*part.needs);

  Fit fit{.tier = site.has_gpus ? Fit::Tier::kWithGpus : Fit::Tier::kPlain};
  const Room* room = &site.Open();
  if (access.MayUse(site)) {
    const bool harmless = access.IsHarmless(*site.hold->reservation);
    if (harmless || !room->Fits(portion)) {
      fit.tier = harmless ? Fit::Tier::kReserved : Fit::Tier::kBorrowed;
      room = &site.Free();
    }
  }
  if (!room->Fits(portion)) return std::nullopt;

  const auto choice =
      site.has_gpus ? prospect.pool->room.packer().Choose(*room, portion) : GpuPacker::Choice();
  fit.left = {room->amounts.cpu_millis, room->amounts.memory_bytes, site.id()};
  if (fit.tier == Fit::Tier::kWithGpus) {
    fit.cost = choice.cost;
    fit.left = {.node = site.id()};
  }
  fit.seat = {&site, part.needs, portion.memory_bytes, choice.gpus};
  return fit;
}

std::optional<Fit> BestAmong(std::span<Site* const> sites, const Prospect& prospect,
                             const Prospect::Part& part, const Access& access) {
  std::optional<Fit> best;
  for (Site* site : sites) {
    const auto fit = Assess(*site, prospect, part, access);
    if (fit && (!best || *fit < *best)) best = fit;
  }
  return best;
}

bool MayUseAnyReservation(const Pool& pool, const Access& access) {
  return std::ranges::any_of(pool.reservations,
                             [&](const auto& one) { return access.MayUse(*one); });
}

std::optional<Fit> SearchIndexes(Cluster& cluster, const Prospect& prospect,
                                 const Prospect::Part& part, const Access& access) {
  FreeRoom& room = prospect.pool->room;
  std::optional<Fit> best;
  // Goes on until a node is of this tier or a better one.
  const auto search = [&](const RoomIndex& index, Fit::Tier enough) {
    index.Ascend(part.needs->resources.cpu_millis, part.least_memory, [&](NodeId node) {
      if (!part.filter->Has(node)) return true;
      const auto fit = Assess(cluster.site(node), prospect, part, access);
      if (fit && (!best || *fit < *best)) best = fit;
      return !fit || fit->tier > enough;
    });
  };
  if (MayUseAnyReservation(*prospect.pool, access)) {
    const bool harmless = std::ranges::any_of(
        prospect.pool->reservations, [&](const auto& one) { return access.IsHarmless(*one); });
    search(room.held(), harmless ? Fit::Tier::kReserved : Fit::Tier::kBorrowed);
    if (best && best->tier == Fit::Tier::kReserved) return best;
  }
  if (part.needs->resources.gpu_millis == 0) search(room.plain(), Fit::Tier::kPlain);
  if (best && best->tier <= Fit::Tier::kPlain) return best;
  Site* packed = room.packer().Best(*part.needs, *part.filter);
  if (packed == nullptr) return best;
  if (auto fit = Assess(*packed, prospect, part, access)) return fit;
  // The packer knows nothing of nodes that only this work must avoid.
  return BestAmong(part.nodes->sites, prospect, part, access);
}

// Fills the best of the nodes first.
bool SeatAmong(std::span<Site* const> sites, const Prospect& prospect, const Access& access,
               Draft& draft) {
  std::vector<Fit> fits;
  for (const Prospect::Part& part : prospect.parts) {
    fits.clear();
    for (Site* site : sites) {
      if (const auto fit = Assess(*site, prospect, part, access)) fits.push_back(*fit);
    }
    std::ranges::sort(fits, std::less());
    int64_t left = part.count;
    for (auto best = fits.begin(); left > 0;) {
      if (best == fits.end()) return false;
      if (const auto fit = Assess(*best->seat.site, prospect, part, access, /*is_chosen=*/true)) {
        draft.Take(fit->seat, prospect.shape->spread);
        --left;
      } else {
        ++best;
      }
    }
  }
  return true;
}

// Tries the values of the label from the one with the least room that may be enough.
bool SeatUniformly(Cluster& cluster, const Prospect& prospect, const Access& access,
                   std::vector<Seat>& seats) {
  const Shape& shape = *prospect.shape;
  const Prospect::Part& largest = prospect.parts.front();
  const auto& domains = largest.filter->Domains(prospect.pool->name, shape.uniform_label);
  std::vector<std::pair<int64_t, size_t>> order;
  for (size_t at = 0; at < domains.size(); ++at) {
    int64_t room = 0;
    for (const Site* site : domains[at]) {
      if (!site->IsUsable()) continue;
      const Room& left = access.RoomOn(*site);
      room += std::min<int64_t>(left.Count(site->PortionOf(*largest.needs)),
                                shape.spread ? 1 : INT32_MAX);
    }
    if (room >= largest.count) order.emplace_back(room, at);
  }
  std::ranges::sort(order);
  return std::ranges::any_of(order, [&](const auto& entry) {
    Draft draft(cluster, /*at_once=*/true);
    const std::vector<Site*> sites = DomainOf(*domains[entry.second].front(), prospect);
    if (!SeatAmong(sites, prospect, access, draft)) return false;
    seats = draft.seats();
    return true;
  });
}

bool SeatGang(Cluster& cluster, const Prospect& prospect, const Access& access,
              std::vector<Seat>& seats) {
  const Pool& pool = *prospect.pool;
  if (prospect.shape->total.cpu_millis > pool.room.SpareCpu(MayUseAnyReservation(pool, access))) {
    return false;
  }
  if (!prospect.shape->uniform_label.empty())
    return SeatUniformly(cluster, prospect, access, seats);
  Draft draft(cluster, /*at_once=*/true);
  for (const Prospect::Part& part : prospect.parts) {
    for (int64_t member = 0; member < part.count; ++member) {
      const auto seat = FindSeat(cluster, prospect, part, access, std::nullopt);
      if (!seat) return false;
      draft.Take(*seat, prospect.shape->spread);
    }
  }
  seats = draft.seats();
  return true;
}

}  // namespace

Access Access::Of(const Shape& shape, Time now, const Reservation* own) {
  const Requirements& needs = shape.lead();
  return {.own = own,
          .ends = shape.time_limit > Duration() ? now + shape.time_limit : Time::max(),
          .urgency = needs.urgency,
          .evictable = needs.preemptible && needs.survives_preemption};
}

Draft::~Draft() {
  for (const Seat& seat : seats_) {
    seat.site->set_aside = false;
    cluster_.Pencil(seat, at_once_, 1);
  }
}

void Draft::Take(const Seat& seat, bool alone) {
  seat.site->set_aside = alone;
  cluster_.Pencil(seat, at_once_, -1);
  seats_.push_back(seat);
}

std::vector<Site*> DomainOf(const Site& site, const Prospect& prospect) {
  const std::string& label = prospect.shape->uniform_label;
  const auto value_of = [&](const std::vector<Site*>& domain) {
    return LabelOf(domain.front()->spec(), label);
  };
  const auto value = LabelOf(site.spec(), label);
  std::vector<Site*> sites;
  for (const Prospect::Part& part : prospect.parts) {
    const auto& domains = part.filter->Domains(prospect.pool->name, label);
    const auto domain = std::ranges::lower_bound(domains, value, {}, value_of);
    if (domain == domains.end() || value_of(*domain) != value) return {};
    sites.insert(sites.end(), domain->begin(), domain->end());
  }
  if (prospect.parts.size() > 1) {
    std::ranges::sort(sites, {}, &Site::id);
    sites.erase(std::ranges::unique(sites).begin(), sites.end());
  }
  return sites;
}

bool IsCandidate(const Site& site, const Prospect& prospect, const Prospect::Part& part) {
  const Wishes* wishes = prospect.known->wishes.get();
  return site.pool == prospect.pool && site.IsUsable() && !site.set_aside &&
         part.filter->Has(site.id()) &&
         (wishes == nullptr || !std::ranges::binary_search(wishes->avoided, site.id()));
}

std::optional<Seat> FindSeat(Cluster& cluster, const Prospect& prospect, const Prospect::Part& part,
                             const Access& access, std::optional<std::span<Site* const>> among) {
  if (const Wishes* wishes = prospect.known->wishes.get()) {
    std::vector<Site*> preferred;
    preferred.reserve(wishes->preferred.size());
    for (const NodeId node : wishes->preferred) preferred.push_back(&cluster.site(node));
    if (const auto best = BestAmong(preferred, prospect, part, access)) return best->seat;
  }
  if (!among && part.nodes->sites.size() <= kFewNodes) among = part.nodes->sites;
  const auto best = among ? BestAmong(*among, prospect, part, access)
                          : SearchIndexes(cluster, prospect, part, access);
  return best ? std::optional(best->seat) : std::nullopt;
}

bool FindSeats(Cluster& cluster, const Prospect& prospect, const Access& access,
               std::vector<Seat>& seats) {
  if (prospect.shape->members > 1 || !prospect.shape->uniform_label.empty()) {
    return SeatGang(cluster, prospect, access, seats);
  }
  const auto among =
      access.own == nullptr ? prospect.pool->room.GrownSince(prospect.closed_until) : std::nullopt;
  const auto seat = FindSeat(cluster, prospect, prospect.parts.front(), access, among);
  if (seat) seats.assign(1, *seat);
  return seat.has_value();
}

}  // namespace berth::scheduler
