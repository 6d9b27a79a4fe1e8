#include "scheduler/reservations.h"

#include <algorithm>
#include <numeric>

#include "scheduler/placer.h"

namespace berth::scheduler {
namespace {

constexpr int64_t kLeastSample = 16;
// A run without a time limit may never end, so a reservation that waits on such runs takes a
// further set of nodes each time this has passed.
constexpr Duration kWidenAfter = std::chrono::hours(12);

// From `time` on, so many more members fit on a node.
struct Opening {
  Time time;
  double lacking = 0;  // If the time is unknown: the fraction of the node that has yet to be freed.
  bool is_new = true;  // The reservation does not hold the node already.
  NodeId node = 0;
  int64_t members = 0;

  auto operator<=>(const Opening&) const = default;
};

struct Outline {
  Time time = Time::min();
  double lacking = 0;
  absl::btree_map<NodeId, Room> needs;
};

Room EmptyRoom(const Site& site) { return Room::Of(*site.described); }

class Planner {
 public:
  Planner(Cluster& cluster, const Reservation& reservation, Time now)
      : cluster_(cluster),
        reservation_(reservation),
        prospect_(*reservation.waiting.prospect),
        shape_(*prospect_.shape),
        now_(now) {}

  std::vector<Site*> Sample(std::span<Site* const> grown) const {
    std::vector<Site*> sites(reservation_.sites);
    sites.insert(sites.end(), grown.begin(), grown.end());
    const int64_t wanted = kLeastSample + 2 * shape_.members * Copies();
    int64_t left = 0;
    const auto take = [&](Site& site) {
      if (IsCandidate(site, prospect_, prospect_.parts.front()) && IsAvailable(site)) {
        sites.push_back(&site);
        --left;
      }
      return left > 0;
    };
    const FreeRoom& room = prospect_.pool->room;
    for (const RoomIndex* index : {&room.plain(), &room.with_gpus()}) {
      left = wanted;
      if (index == &room.plain() && shape_.lead().resources.gpu_millis > 0) continue;
      index->Descend([&](NodeId node) { return take(cluster_.site(node)); });
    }
    left = wanted;
    int64_t steps = 8 * wanted;
    for (const auto& [time, job, site] : prospect_.pool->endings) {
      if (!take(*site) || --steps == 0) break;
    }
    return sites;
  }

  std::vector<Site*> All() const {
    std::vector<Site*> sites;
    for (const Prospect::Part& part : prospect_.parts) {
      sites.insert(sites.end(), part.nodes->sites.begin(), part.nodes->sites.end());
    }
    return sites;
  }

  std::optional<Outline> Plan(std::vector<Site*> sites) const {
    std::erase_if(sites, [&](const Site* site) { return !IsAvailable(*site); });
    std::ranges::sort(sites, {}, &Site::id);
    sites.erase(std::ranges::unique(sites).begin(), sites.end());
    if (shape_.uniform_label.empty()) return PlanAmong(sites);
    std::optional<Outline> best;
    for (const std::vector<Site*>& domain : GroupByLabel(sites, shape_.uniform_label)) {
      std::optional<Outline> outline = PlanAmong(domain);
      if (outline && (!best || std::tie(outline->time, outline->lacking) <
                                   std::tie(best->time, best->lacking))) {
        best = std::move(outline);
      }
    }
    return best;
  }

 private:
  int64_t Copies() const { return 1 + (now_ - reservation_.made) / kWidenAfter; }

  bool IsAvailable(const Site& site) const {
    return std::ranges::none_of(site.Siblings(), [&](const Site* sibling) {
      return sibling->hold != nullptr && sibling->hold->reservation != &reservation_;
    });
  }

  std::optional<Outline> PlanAmong(std::span<Site* const> sites) const {
    Outline outline;
    std::vector<Opening> openings;
    for (const Prospect::Part& part : prospect_.parts) {
      openings.clear();
      for (const Site* site : sites) {
        if (IsCandidate(*site, prospect_, part) &&
            !HasBetterSibling(*site, prospect_, part, EmptyRoom))
          AddOpenings(*site, part, outline, openings);
      }
      if (!Choose(part, openings, outline)) return std::nullopt;
    }
    return outline;
  }

  static void Subtract(const Outline& outline, const Site& site, Room& room) {
    const auto planned = outline.needs.find(site.id());
    if (planned == outline.needs.end()) return;
    room.amounts.Add(planned->second.amounts, -1);
    room.slots -= planned->second.slots;
    for (size_t at = 0; at < planned->second.gpus.size(); ++at)
      room.gpus[at] -= planned->second.gpus[at];
  }

  // What the node has once its borrowers are gone, and the runs whose limits are reached by `time`.
  static Room RoomAt(const Site& site, Time time) {
    Room room = site.Later(/*with_reserved=*/true);
    if (site.hold == nullptr && (site.timed == 0 || time == Time::min())) return room;
    for (const Occupant& occupant : site.occupants) {
      const bool ended = occupant.End() != Time::max() && occupant.End() <= time;
      if (occupant.HoldsLater() && (occupant.borrower || ended)) {
        room.Add(occupant.portion(), occupant.gpus, 1);
      }
    }
    return room;
  }

  void AddOpenings(const Site& site, const Prospect::Part& part, const Outline& outline,
                   std::vector<Opening>& openings) const {
    const auto is_taken = [&](const Site* one) {
      return (shape_.spread || one != &site) && outline.needs.contains(one->id());
    };
    if (std::ranges::any_of(site.Siblings(), is_taken)) return;
    const Portion portion = site.PortionOf(*part.needs);
    Room empty = EmptyRoom(site);
    Room room = RoomAt(site, Time::min());
    Subtract(outline, site, empty);
    Subtract(outline, site, room);
    const int64_t most = std::min(empty.Count(portion), shape_.spread ? 1 : part.count);
    int64_t fitting = 0;
    const auto add = [&](Time time, double lacking, int64_t count) {
      count = std::min(count, most);
      if (count <= fitting) return;
      openings.push_back({time, lacking, site.hold == nullptr, site.id(), count - fitting});
      fitting = count;
    };
    add(now_, 0, room.Count(portion));

    std::vector<std::pair<Time, const Occupant*>> endings;
    if (site.timed > 0 && fitting < most) {
      for (const Occupant& occupant : site.occupants) {
        if (occupant.End() == Time::max() || occupant.borrower) continue;
        endings.emplace_back(std::max(occupant.End(), now_), &occupant);
      }
    }
    std::ranges::stable_sort(endings, {}, [](const auto& ending) { return ending.first; });
    for (const auto& [time, occupant] : endings) {
      room.Add(occupant->portion(), occupant->gpus, 1);
      add(time, 0, room.Count(portion));
    }

    // In growing steps, because a node can hold very many members.
    for (int64_t step = 1; fitting < most; step *= 2) {
      Resources lacking;
      lacking.Add(part.needs->On(site.capacity()), std::min(fitting + step, most));
      lacking.Add(room.amounts, -1);
      add(Time::max(), DominantShare(lacking, site.capacity()), fitting + step);
    }
  }

  bool Choose(const Prospect::Part& part, std::vector<Opening>& openings, Outline& outline) const {
    std::ranges::sort(openings);
    auto last = openings.begin();
    for (int64_t members = 0;; ++last) {
      if (last == openings.end()) return false;
      members += last->members;
      outline.lacking += last->lacking;
      if (members >= part.count) break;
    }
    const Time time = last->time;
    outline.time = std::max(outline.time, time);
    int64_t left = part.count * Copies();
    if (time != Time::max()) {
      // Of what is free by then, it takes what is freed last. The rest stays open to all.
      std::erase_if(openings, [&](const Opening& opening) { return opening.time > time; });
      std::ranges::stable_sort(openings, std::greater(), &Opening::time);
      left = part.count;
    }
    absl::btree_map<NodeId, int64_t> members;
    for (auto opening = openings.begin(); opening != openings.end() && left > 0; ++opening) {
      members[opening->node] += std::min(left, opening->members);
      left -= opening->members;
    }
    for (const auto& [node, count] : members) {
      AddNeed(cluster_.site(node), *part.needs, count, time, outline.needs[node]);
    }
    return true;
  }

  static void AddNeed(const Site& site, const Requirements& needs, int64_t count, Time time,
                      Room& need) {
    need.amounts.Add(needs.On(site.capacity()), count);
    need.slots += count;
    const int64_t asked = needs.resources.gpu_millis;
    if (asked == 0) return;

    // Whole devices, even for a fraction: those that have most left by then, and least now.
    const Room then = RoomAt(site, time);
    need.gpus.resize(site.capacity().gpu_millis / kWholeGpu);
    std::vector<size_t> devices(need.gpus.size());
    std::iota(devices.begin(), devices.end(), 0);
    std::ranges::stable_sort(devices, {}, [&](size_t at) {
      return std::tuple(need.gpus[at], -then.gpus[at], site.later.gpus[at]);
    });
    const int64_t each = std::max<int64_t>(kWholeGpu / asked, 1);
    const int64_t whole = (count + each - 1) / each * std::max<int64_t>(asked / kWholeGpu, 1);
    devices.resize(std::min<size_t>(devices.size(), whole));
    for (const size_t at : devices) need.gpus[at] = kWholeGpu;
  }

  Cluster& cluster_;
  const Reservation& reservation_;
  const Prospect& prospect_;
  const Shape& shape_;
  Time now_;
};

}  // namespace

bool PlanReservation(Cluster& cluster, Reservation& reservation, std::span<Site* const> grown,
                     Time now) {
  const Planner planner(cluster, reservation, now);
  // A sample says little about which value of a label has most room.
  const bool sample =
      !reservation.sites.empty() || reservation.waiting.prospect->shape->uniform_label.empty();
  std::optional<Outline> outline = sample ? planner.Plan(planner.Sample(grown)) : std::nullopt;
  if (!outline) outline = planner.Plan(planner.All());
  if (!outline) return false;

  for (Site* site : std::exchange(reservation.sites, {})) {
    if (!outline->needs.contains(site->id())) cluster.SetHold(*site, nullptr);
  }
  reservation.time = outline->time;
  for (auto& [node, room] : outline->needs) {
    reservation.sites.push_back(&cluster.site(node));
    cluster.SetHold(cluster.site(node),
                    std::make_unique<Hold>(Hold{&reservation, std::move(room), outline->time}));
  }
  return true;
}

}  // namespace berth::scheduler
