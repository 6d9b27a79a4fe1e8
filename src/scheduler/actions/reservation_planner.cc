#include "scheduler/actions/reservation_planner.h"

#include <algorithm>
#include <numeric>

#include "scheduler/actions/node_search.h"

namespace berth::scheduler {
namespace {

// A sample takes this many nodes from each source, and two more for each member to reserve for.
constexpr int64_t kLeastSample = 16;
// A run without a time limit may never end, so a reservation that waits on such runs takes a
// further set of nodes each time this has passed.
constexpr Duration kWidenAfter = std::chrono::hours(12);

// From `time` on, `members` further members fit on the node. The least opening is the best.
struct Opening {
  Time time;
  double lacking = 0;  // If the time is unknown: the fraction of the node that has yet to be freed.
  bool is_new = true;  // The reservation does not hold the node already.
  NodeId node = 0;
  int64_t members = 0;

  auto operator<=>(const Opening&) const = default;
};

// A possible reservation: when the job could start, the sum of Opening::lacking, and what to
// reserve on each node.
struct ReservationPlan {
  Time time = Time::min();
  double lacking = 0;
  absl::btree_map<NodeId, Available> needs;
};

// Compares nodes for one reservation. It changes nothing.
class ReservationPlanner {
 public:
  ReservationPlanner(Cluster& cluster, const Reservation& reservation, Time now)
      : cluster_(cluster),
        reservation_(reservation),
        pool_shape_(*reservation.head.pool_shape),
        shape_(*pool_shape_.shape),
        now_(now) {}

  // The reservation's present nodes, `freed`, the emptiest nodes, and those whose runs end first.
  // The list may have duplicates.
  std::vector<NodeState*> Sample(std::span<NodeState* const> freed) const {
    std::vector<NodeState*> nodes(reservation_.nodes);
    nodes.insert(nodes.end(), freed.begin(), freed.end());
    const int64_t wanted = kLeastSample + 2 * shape_.members * NodeSets();
    int64_t left = 0;
    const auto take = [&](NodeState& node) {
      if (IsCandidate(node, pool_shape_, pool_shape_.parts.front()) && IsReservable(node)) {
        nodes.push_back(&node);
        --left;
      }
      return left > 0;
    };
    const NodeIndexes& indexes = pool_shape_.pool->indexes;
    for (const CapacityIndex* index : {&indexes.plain(), &indexes.with_gpus()}) {
      left = wanted;
      if (index == &indexes.plain() && shape_.lead().resources.gpu_millis > 0) continue;
      index->Descend([&](NodeId node) { return take(cluster_.node(node)); });
    }
    left = wanted;
    int64_t steps = 8 * wanted;
    for (const auto& [time, job, node] : pool_shape_.pool->endings) {
      if (!take(*node) || --steps == 0) break;
    }
    return nodes;
  }

  std::vector<NodeState*> All() const {
    std::vector<NodeState*> nodes;
    for (const PoolShape::Part& part : pool_shape_.parts) {
      nodes.insert(nodes.end(), part.admitted->nodes.begin(), part.admitted->nodes.end());
    }
    return nodes;
  }

  // The plan that starts soonest on these nodes, within one domain. Nothing if they are too few.
  std::optional<ReservationPlan> Plan(std::vector<NodeState*> nodes) const {
    std::erase_if(nodes, [&](const NodeState* node) { return !IsReservable(*node); });
    std::ranges::sort(nodes, {}, &NodeState::id);
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
    std::optional<ReservationPlan> best;
    for (const auto& domain : Domains<NodeState>(nodes, shape_.topology)) {
      std::optional<ReservationPlan> plan = PlanAmong(domain.nodes);
      if (plan &&
          (!best || std::tie(plan->time, plan->lacking) < std::tie(best->time, best->lacking))) {
        best = std::move(plan);
      }
    }
    return best;
  }

 private:
  // How many sets of nodes to reserve if the start time is unknown. See kWidenAfter.
  int64_t NodeSets() const { return 1 + (now_ - reservation_.made) / kWidenAfter; }

  // Whether no other job has a reservation on the node's machine.
  bool IsReservable(const NodeState& node) const {
    return std::ranges::none_of(node.Siblings(), [&](const NodeState* sibling) {
      return sibling->reservation != nullptr && sibling->reservation != &reservation_;
    });
  }

  std::optional<ReservationPlan> PlanAmong(std::span<NodeState* const> nodes) const {
    ReservationPlan plan;
    std::vector<Opening> openings;
    for (const PoolShape::Part& part : pool_shape_.parts) {
      const auto members_when_empty = [&](const NodeState& node) {
        return CapacityInMembers(FitOn(node, pool_shape_, part, Horizon::WhenEmpty()));
      };
      openings.clear();
      for (const NodeState* node : nodes) {
        if (IsCandidate(*node, pool_shape_, part) &&
            !HasBetterSibling(*node, pool_shape_, part, members_when_empty))
          AddOpenings(*node, part, plan, openings);
      }
      if (!Choose(part, openings, plan)) return std::nullopt;
    }
    return plan;
  }

  void AddOpenings(const NodeState& node, const PoolShape::Part& part, const ReservationPlan& plan,
                   std::vector<Opening>& openings) const {
    const auto has_other_members = [&](const NodeState* sibling) {
      return sibling != &node && plan.needs.contains(sibling->id());
    };
    if (std::ranges::any_of(node.Siblings(), has_other_members)) return;
    const auto planned = plan.needs.find(node.id());
    const FitForecast forecast(shape_, *part.needs, node,
                               {.now = now_,
                                .with_reserved = true,
                                .most = part.count,
                                .taken = planned != plan.needs.end() ? &planned->second : nullptr});
    const bool is_new = node.reserved == nullptr;
    for (const auto& [time, members] : forecast.openings)
      openings.push_back({time, 0, is_new, node.id(), members});

    // The other members wait for runs without a limit. They are added in doubling steps, because a
    // node can hold very many.
    for (int64_t fitting = forecast.members, step = 1; fitting < forecast.members_when_empty;
         step *= 2) {
      const int64_t members = std::min(step, forecast.members_when_empty - fitting);
      fitting += members;
      Resources lacking;
      lacking.Add(part.needs->On(node.capacity()), fitting);
      lacking.Add(forecast.in_the_end.amounts, -1);
      openings.push_back(
          {Time::max(), DominantShare(lacking, node.capacity()), is_new, node.id(), members});
    }
  }

  // Adds nodes for all members of the part to the plan. False if the openings are too few.
  bool Choose(const PoolShape::Part& part, std::vector<Opening>& openings,
              ReservationPlan& plan) const {
    std::ranges::sort(openings);
    auto last = openings.begin();
    for (int64_t members = 0;; ++last) {
      if (last == openings.end()) return false;
      members += last->members;
      plan.lacking += last->lacking;
      if (members >= part.count) break;
    }
    const Time time = last->time;
    plan.time = std::max(plan.time, time);
    int64_t left = part.count * NodeSets();
    if (time != Time::max()) {
      // Of the openings up to that time, take the latest. Resources that come free earlier then
      // stay available to other jobs.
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
      AddNeed(cluster_.node(node), *part.needs, count, time, plan.needs[node]);
    }
    return true;
  }

  // Adds to `need` what `count` members take on the node, if they start at `time`.
  static void AddNeed(const NodeState& node, const Requirements& needs, int64_t count, Time time,
                      Available& need) {
    need.amounts.Add(needs.On(node.capacity()), count);
    need.slots += count;
    const int64_t asked = needs.resources.gpu_millis;
    if (asked == 0) return;

    // GPUs are reserved whole, even for a fraction. Choose those that have most free at `time`, and
    // among them those that have least free now.
    const Available then = node.At(time, /*with_reserved=*/true);
    need.gpus.resize(node.capacity().gpu_millis / kWholeGpu);
    std::vector<size_t> devices(need.gpus.size());
    std::iota(devices.begin(), devices.end(), 0);
    std::ranges::stable_sort(devices, {}, [&](size_t at) {
      return std::tuple(need.gpus[at], -then.gpus[at], node.own.later.gpus[at]);
    });
    const int64_t each = std::max<int64_t>(kWholeGpu / asked, 1);
    const int64_t whole = (count + each - 1) / each * std::max<int64_t>(asked / kWholeGpu, 1);
    devices.resize(std::min<size_t>(devices.size(), whole));
    for (const size_t at : devices) need.gpus[at] = kWholeGpu;
  }

  Cluster& cluster_;
  const Reservation& reservation_;
  const PoolShape& pool_shape_;
  const Shape& shape_;
  Time now_;
};

}  // namespace

bool PlanReservation(Cluster& cluster, Reservation& reservation, std::span<NodeState* const> freed,
                     Time now) {
  const ReservationPlanner planner(cluster, reservation, now);
  // A sample cannot show which domain is best, so the first plan for a gang with a topology label
  // looks at all nodes.
  const bool sample =
      !reservation.nodes.empty() || reservation.head.pool_shape->shape->topology.label.empty();
  std::optional<ReservationPlan> plan = sample ? planner.Plan(planner.Sample(freed)) : std::nullopt;
  if (!plan) plan = planner.Plan(planner.All());
  if (!plan) return false;

  for (NodeState* node : std::exchange(reservation.nodes, {})) {
    if (!plan->needs.contains(node->id())) cluster.Unreserve(*node);
  }
  reservation.start = plan->time;
  reservation.end = reservation.head.pool_shape->shape->EndIfStarted(plan->time);
  for (auto& [id, needed] : plan->needs) {
    reservation.nodes.push_back(&cluster.node(id));
    cluster.Reserve(cluster.node(id), reservation, std::move(needed));
  }
  return true;
}

}  // namespace berth::scheduler
