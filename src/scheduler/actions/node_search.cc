#include "scheduler/actions/node_search.h"

#include <algorithm>

#include "base/strides.h"
#include "scheduler/actions/layout_search.h"
#include "scheduler/feasibility/gpu_share.h"
#include "scheduler/nodes/trial_placement.h"

namespace berth::scheduler {
namespace {

// How good a node is for one member. The least is the best.
struct Score {
  // Reserved resources come first for a job that ends before the reservation starts. That leaves
  // the unreserved ones to longer jobs. A job that would only borrow them takes them last.
  enum class Tier { kReserved, kPlain, kWithGpus, kBorrowed };

  bool operator<(const Score& other) const {
    return std::tie(tier, cost, left) < std::tie(other.tier, other.cost, other.left);
  }

  Tier tier = Tier::kPlain;
  float cost = 0;
  CapacityIndex::Entry left;
  Assignment assignment;
};

// The smallest node wins, whether or not the job would use it before a reservation.
Score ScoreWholeNode(NodeState& node, const Requirements& needs, const Fit& fit, Score::Tier tier) {
  const NodeAmounts& size = fit.request();
  if (tier != Score::Tier::kBorrowed)
    tier = node.has_gpus ? Score::Tier::kWithGpus : Score::Tier::kPlain;
  return {tier,
          static_cast<float>(size.gpu_millis),
          {size.cpu_millis, size.memory_bytes, node.id()},
          {&node, &needs, size, fit.available().ChooseDevices(size.gpu_millis)}};
}

// Nodes in the tier kWithGpus are compared by the GpuPacker's cost, and others by what they have
// left, so that the fullest wins.
Score ScoreFit(NodeState& node, const Requirements& needs, const Fit& fit, Score::Tier tier) {
  if (needs.exclusive) return ScoreWholeNode(node, needs, fit, tier);
  // What is kept for free GPUs is theirs to use, so the packer must see it.
  const bool is_reserved = tier == Score::Tier::kReserved || tier == Score::Tier::kBorrowed;
  const Available& available = is_reserved ? node.Free() : node.Unreserved();
  const auto choice = node.has_gpus ? node.pool->indexes.packer().Choose(available, fit.request())
                                    : GpuPacker::Choice();
  const Assignment assignment{&node, &needs, fit.request(), choice.gpus};
  if (tier == Score::Tier::kWithGpus) return {tier, choice.cost, {.node = node.id()}, assignment};
  return {tier,
          0,
          {available.amounts.cpu_millis, available.amounts.memory_bytes, node.id()},
          assignment};
}

// Nothing if the member cannot be placed on the node. With `is_chosen`, the node has already won
// against the others of its machine, and is not compared with them again.
std::optional<Score> ScoreNode(NodeState& node, const PoolShape& pool_shape,
                               const PoolShape::Part& part, const PlacementTerms& terms,
                               bool is_chosen = false) {
  const Requirements& needs = *part.needs;
  const auto members_on = [&](const NodeState& one) {
    if (terms.RulesOut(one, needs)) return int64_t{0};
    return CapacityInMembers(FitOn(one, pool_shape, part, terms.Now(one)));
  };
  if (!IsCandidate(node, pool_shape, part) || terms.RulesOut(node, needs) ||
      (!is_chosen && HasBetterSibling(node, pool_shape, part, members_on)))
    return std::nullopt;

  const bool may_use_reserved = terms.MayUse(node);
  const bool is_harmless = may_use_reserved && terms.IsHarmless(*node.reserved);
  if (!is_harmless) {
    if (const Fit fit =
            FitOn(node, pool_shape, part, Horizon::Now(/*with_reserved=*/false, terms.beside_gpus)))
      return ScoreFit(node, needs, fit,
                      node.has_gpus ? Score::Tier::kWithGpus : Score::Tier::kPlain);
  }
  if (may_use_reserved) {
    if (const Fit fit =
            FitOn(node, pool_shape, part, Horizon::Now(/*with_reserved=*/true, terms.beside_gpus)))
      return ScoreFit(node, needs, fit,
                      is_harmless ? Score::Tier::kReserved : Score::Tier::kBorrowed);
  }
  return std::nullopt;
}

std::optional<Score> BestAmong(std::span<NodeState* const> nodes, const PoolShape& pool_shape,
                               const PoolShape::Part& part, const PlacementTerms& terms) {
  std::optional<Score> best;
  for (NodeState* node : nodes) {
    const auto score = ScoreNode(*node, pool_shape, part, terms);
    if (score && (!best || *score < *best)) best = score;
  }
  return best;
}

bool MayUseAnyReservation(const Pool& pool, const PlacementTerms& terms) {
  return std::ranges::any_of(pool.reservations,
                             [&](const auto& one) { return terms.MayUse(*one); });
}

// The best node of the whole pool. The indexes are searched in the order of the tiers.
std::optional<Score> SearchIndexes(Cluster& cluster, const PoolShape& pool_shape,
                                   const PoolShape::Part& part, const PlacementTerms& terms) {
  NodeIndexes& indexes = pool_shape.pool->indexes;
  std::optional<Score> best;
  // Scans from the fullest node up, and stops at the first whose tier is `enough` or better.
  const auto search = [&](const CapacityIndex& index, Score::Tier enough) {
    index.Ascend(part.needs->resources.cpu_millis, pool_shape.LeastMemory(part), [&](NodeId node) {
      if (!part.filter->Has(node)) return true;
      const auto score = ScoreNode(cluster.node(node), pool_shape, part, terms);
      if (score && (!best || *score < *best)) best = score;
      return !score || score->tier > enough;
    });
  };
  if (MayUseAnyReservation(*pool_shape.pool, terms)) {
    const bool harmless = std::ranges::any_of(
        pool_shape.pool->reservations, [&](const auto& one) { return terms.IsHarmless(*one); });
    search(indexes.reserved(), harmless ? Score::Tier::kReserved : Score::Tier::kBorrowed);
    if (best && best->tier == Score::Tier::kReserved) return best;
  }
  if (part.needs->resources.gpu_millis == 0) search(indexes.plain(), Score::Tier::kPlain);
  if (best && best->tier <= Score::Tier::kPlain) return best;
  if (part.needs->exclusive) return BestAmong(part.admitted->nodes, pool_shape, part, terms);
  NodeState* packed =
      indexes.packer().Best(*part.needs, *part.filter, terms.beside_gpus == GpuRule::kFullShares);
  if (packed == nullptr) return best;
  if (auto score = ScoreNode(*packed, pool_shape, part, terms)) return score;
  // The packer's choice is ruled out for this job alone, as by a demand's avoided nodes or by
  // reduced shares for GPUs. The packer does not know such rules, so look at every node.
  return BestAmong(part.admitted->nodes, pool_shape, part, terms);
}

// Places all members on these nodes, filling the best node before it goes on to the next.
bool AssignAmong(std::span<NodeState* const> nodes, const PoolShape& pool_shape,
                 const PlacementTerms& terms, TrialPlacement& trial) {
  std::vector<Score> scores;
  for (const PoolShape::Part& part : pool_shape.parts) {
    scores.clear();
    for (NodeState* node : nodes) {
      if (const auto score = ScoreNode(*node, pool_shape, part, terms)) scores.push_back(*score);
    }
    std::ranges::sort(scores, std::less());
    int64_t left = part.count;
    for (auto best = scores.begin(); left > 0;) {
      if (best == scores.end()) return false;
      if (const auto score =
              ScoreNode(*best->assignment.node, pool_shape, part, terms, /*is_chosen=*/true)) {
        trial.Take(score->assignment);
        --left;
      } else {
        ++best;
      }
    }
  }
  return true;
}

bool AssignInOneDomain(Cluster& cluster, const PoolShape& pool_shape, const PlacementTerms& terms,
                       std::vector<Assignment>& assignments) {
  const Topology& topology = pool_shape.shape->topology;
  const PoolShape::Part& hardest = pool_shape.parts.front();
  const auto members_on = [&](const NodeState& node) {
    return FitOn(node, pool_shape, hardest, terms.Now(node)).members();
  };
  const auto& domains = hardest.filter->DomainsIn(pool_shape.pool->name, topology);
  for (const auto* domain : domains.TightestFirst(hardest.count, members_on)) {
    TrialPlacement trial(cluster, topology, /*at_once=*/true);
    if (!AssignAmong(NodesInDomain(pool_shape, domain->value), pool_shape, terms, trial)) continue;
    assignments = trial.assignments();
    return true;
  }
  return false;
}

// How many members of the gang's first part ScoreNode would put on the node.
int64_t RoomForLayout(const NodeState& node, const PoolShape& pool_shape,
                      const PlacementTerms& terms) {
  const PoolShape::Part& part = pool_shape.parts.front();
  const auto capacity_on = [&](const NodeState& one) {
    if (terms.RulesOut(one, *part.needs)) return int64_t{0};
    return CapacityInMembers(FitOn(one, pool_shape, part, terms.Now(one)));
  };
  if (!IsCandidate(node, pool_shape, part) || terms.RulesOut(node, *part.needs) ||
      HasBetterSibling(node, pool_shape, part, capacity_on))
    return 0;
  return FitOn(node, pool_shape, part, terms.Now(node)).members();
}

bool AssignByLevels(Cluster& cluster, const PoolShape& pool_shape, const PlacementTerms& terms,
                    std::vector<Assignment>& assignments) {
  const Topology& topology = pool_shape.shape->topology;
  const LayoutSearch search(cluster, pool_shape);
  const auto place = [&](const PlacementTerms& on) {
    const auto room_on = [&](const NodeState& node) { return RoomForLayout(node, pool_shape, on); };
    return search.Place(room_on, topology.insists, [&](std::span<NodeState* const> nodes) {
      TrialPlacement trial(cluster, topology, /*at_once=*/true);
      if (!AssignAmong(nodes, pool_shape, on, trial)) return false;
      assignments = trial.assignments();
      search.SortByDomain(assignments);
      return true;
    });
  };
  // A tighter layout is no reason to take what another job has reserved.
  PlacementTerms harmless = terms;
  harmless.may_borrow = false;
  harmless.urgency = INT32_MIN;
  const auto could_harm = [&](const auto& one) {
    return terms.MayUse(*one) && !terms.IsHarmless(*one);
  };
  return place(harmless) ||
         (std::ranges::any_of(pool_shape.pool->reservations, could_harm) && place(terms));
}

// Leaves empty racks to gangs, where an equal node elsewhere will do.
Assignment SpareEmptyDomains(Cluster& cluster, const PoolShape& pool_shape,
                             const PlacementTerms& terms, Assignment assignment) {
  if (pool_shape.shape_state->preferences != nullptr) return assignment;
  MoveToUsedDomain(cluster, pool_shape, *assignment.node, [&](NodeState& node) {
    const auto score = ScoreNode(node, pool_shape, pool_shape.parts.front(), terms);
    if (score) assignment = score->assignment;
    return score.has_value();
  });
  return assignment;
}

// At least how many members of a part find no room now. Counting is far quicker than placing, and
// tells a large gang how much has to be freed before it is worth another try.
int64_t CountMissing(Cluster& cluster, const PoolShape& pool_shape, const PoolShape::Part& part,
                     const PlacementTerms& terms) {
  const NodeIndexes& indexes = pool_shape.pool->indexes;
  const Resources& size = part.needs->resources;
  const int64_t spare = indexes.SpareCpu(MayUseAnyReservation(*pool_shape.pool, terms));
  int64_t missing = part.count;
  if (size.cpu_millis > 0 && spare / size.cpu_millis < missing)
    return missing - spare / size.cpu_millis;

  const auto count = [&](const NodeState& node) {
    if (IsCandidate(node, pool_shape, part))
      missing -= FitOn(node, pool_shape, part, terms.Now(node)).members();
    return missing > 0;
  };
  if (part.admitted->nodes.size() <= NodeIndexes::kFewNodes) {
    for (const NodeState* node : part.admitted->nodes) count(*node);
    return std::max<int64_t>(missing, 0);
  }
  const auto if_unreserved = [&](NodeId id) {
    return cluster.node(id).reserved != nullptr || count(cluster.node(id));
  };
  const int64_t memory = pool_shape.LeastMemory(part);
  if (size.gpu_millis == 0) indexes.plain().Ascend(size.cpu_millis, memory, if_unreserved);
  indexes.with_gpus().Ascend(size.gpu_millis, size.cpu_millis, if_unreserved);
  indexes.reserved().Ascend(size.cpu_millis, memory,
                            [&](NodeId id) { return count(cluster.node(id)); });
  return std::max<int64_t>(missing, 0);
}

// Returns 0 if the gang fits, and otherwise a lower bound on the members that do not.
int64_t AssignGang(Cluster& cluster, const PoolShape& pool_shape, const PlacementTerms& terms,
                   std::vector<Assignment>& assignments) {
  for (const PoolShape::Part& part : pool_shape.parts) {
    if (const int64_t missing = CountMissing(cluster, pool_shape, part, terms)) return missing;
  }
  if (!LevelsFor(cluster.policy(), *pool_shape.shape).empty()) {
    if (AssignByLevels(cluster, pool_shape, terms, assignments)) return 0;
    // The levels count unequal members only roughly, and must not keep a gang from starting.
    if (pool_shape.shape->topology.insists) return 1;
  }
  if (!pool_shape.shape->topology.label.empty())
    return AssignInOneDomain(cluster, pool_shape, terms, assignments) ? 0 : 1;
  TrialPlacement trial(cluster, pool_shape.shape->topology, /*at_once=*/true);
  for (const PoolShape::Part& part : pool_shape.parts) {
    for (int64_t member = 0; member < part.count; ++member) {
      const auto assignment = FindNode(cluster, pool_shape, part, terms, std::nullopt);
      if (!assignment) return 1;
      trial.Take(*assignment);
    }
  }
  assignments = trial.assignments();
  return 0;
}

bool FitsBesideIdleGpus(GpuRule rule, const PoolShape& pool_shape) {
  DomainCounter counter(*pool_shape.shape);
  return std::ranges::any_of(pool_shape.parts, [&](const PoolShape::Part& part) {
    return AnyInStrides(part.admitted->nodes.size(), [&](size_t at) {
      return AddBesideIdleGpus(rule, *pool_shape.shape, *part.admitted->nodes[at], counter);
    });
  });
}

GpuRule GpuRuleFor(PoolShape& pool_shape) {
  if (pool_shape.fits_without_gpus) return GpuRule::kFullShares;
  const uint64_t version = pool_shape.pool->config_version;
  if (std::exchange(pool_shape.gpu_rule_version, version) != version) {
    const auto* const rule = std::ranges::find_if(
        kGpuRulesInOrder, [&](GpuRule one) { return FitsBesideIdleGpus(one, pool_shape); });
    pool_shape.gpu_rule = rule != kGpuRulesInOrder.end() ? *rule : GpuRule::kNone;
  }
  return pool_shape.gpu_rule;
}

FitFailure FailureOn(const PlacementTerms& terms, const Pool& pool) {
  return {.freed_seen = pool.indexes.freed_seen(),
          .predicted = terms.predicted > Duration() ? terms.predicted : Duration::max(),
          .is_predicted_well = terms.predicted > Duration() && terms.is_predicted_well,
          .beside_gpus = terms.beside_gpus,
          .before_window = pool.calendar->empty() ? Duration() : terms.windows.LeastTime(),
          .config_version = pool.config_version};
}

// Whether a job on the terms of `attempt` can use no more than the job that failed could.
bool AppliesTo(const FitFailure& failure, const FitFailure& attempt, const Shape& shape) {
  // Offers are cut down to quotas, so a higher quota can allow one although nothing was freed.
  // And a gang that insists asks for less once the nodes that could give it more are gone.
  const bool follows_config = shape.takes_offers || shape.topology.insists;
  return failure.predicted <= attempt.predicted &&
         (failure.is_predicted_well || !attempt.is_predicted_well) &&
         attempt.beside_gpus >= failure.beside_gpus &&
         failure.before_window <= attempt.before_window &&
         (!follows_config || failure.config_version == attempt.config_version);
}

}  // namespace

PlacementTerms PlacementTerms::Of(PoolShape& pool_shape, Time now, const Prediction& prediction,
                                  Reservation* own) {
  const Pool& pool = *pool_shape.pool;
  PlacementTerms terms{ReservationAccess::Of(*pool_shape.shape, now), own};
  if (own != nullptr) terms.own_job = own->job;
  if (!pool.calendar->empty()) {
    terms.windows = AccessOfShortest(*pool_shape.shape_state, pool.calendar->state());
    if (terms.windows.rests_on_prediction)
      terms.windows = WindowAccess::Of(terms.windows.own, *pool_shape.shape, prediction);
  }
  // A prediction that makes no difference is left out, so that more jobs share a FitFailure.
  terms.predicted = prediction.run_time;
  terms.is_predicted_well = prediction.source == Prediction::Source::kSameJob;
  if (std::ranges::none_of(pool.reservations,
                           [&](const auto& one) { return terms.IsPredictedToEndBefore(*one); }))
    terms.predicted = {};
  if (pool.indexes.has_gpu_nodes() && MustLeaveGpuShares(*pool_shape.shape, prediction))
    (terms.may_borrow ? terms.borrows_from_gpus : terms.beside_gpus) = GpuRuleFor(pool_shape);
  return terms;
}

bool FindWithRecord(PoolShape& pool_shape, const PlacementTerms& terms,
                    absl::FunctionRef<int64_t(std::optional<std::span<NodeState* const>>)> find) {
  const Pool& pool = *pool_shape.pool;
  std::optional<FitFailure>& failure =
      terms.own != nullptr ? terms.own->failure : pool_shape.failure;
  FitFailure attempt = FailureOn(terms, pool);
  std::optional<std::span<NodeState* const>> freed;
  if (failure && AppliesTo(*failure, attempt, *pool_shape.shape)) {
    if (!MayFit(pool_shape, failure)) return false;
    freed = pool.indexes.FreedSince(failure->freed_seen, NodeIndexes::kFewNodes);
  }
  attempt.missing = find(freed);
  // A failure on narrower terms than usual says nothing about other jobs.
  if (attempt.missing > 0 && terms.most == PlacementTerms::kUnbounded) failure = attempt;
  return attempt.missing == 0;
}

std::vector<NodeState*> NodesInDomain(const PoolShape& pool_shape, std::string_view domain) {
  std::vector<NodeState*> nodes;
  for (const PoolShape::Part& part : pool_shape.parts) {
    const auto* found =
        part.filter->DomainsIn(pool_shape.pool->name, pool_shape.shape->topology).Find(domain);
    if (found == nullptr) return {};
    nodes.insert(nodes.end(), found->nodes.begin(), found->nodes.end());
  }
  if (pool_shape.parts.size() > 1) {
    std::ranges::sort(nodes, {}, &NodeState::id);
    nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  }
  return nodes;
}

WindowAccess AccessOfShortest(const ShapeState& shape_state, const State& state) {
  if (shape_state.preferences != nullptr) return {.expected = Duration(1)};
  return WindowAccess::OfShortest(FindOwnWindow(state, shape_state.shape.lead().constraints()),
                                  shape_state.shape);
}

bool IsCandidate(const NodeState& node, const PoolShape& pool_shape, const PoolShape::Part& part) {
  if (node.windows != nullptr || pool_shape.names_reservation) {
    const Calendar& calendar = *pool_shape.pool->calendar;
    if (AccessOfShortest(*pool_shape.shape_state, calendar.state())
            .Check(node.windows.get(), calendar.now()))
      return false;
  }
  const NodePreferences* preferences = pool_shape.shape_state->preferences.get();
  return node.pool == pool_shape.pool && node.IsUsable() && !node.is_trial_full &&
         part.filter->Has(node.id()) &&
         (preferences == nullptr || !std::ranges::binary_search(preferences->avoided, node.id()));
}

std::optional<Assignment> FindNode(Cluster& cluster, const PoolShape& pool_shape,
                                   const PoolShape::Part& part, const PlacementTerms& terms,
                                   std::optional<std::span<NodeState* const>> among) {
  if (const NodePreferences* preferences = pool_shape.shape_state->preferences.get()) {
    std::vector<NodeState*> preferred;
    preferred.reserve(preferences->preferred.size());
    for (const NodeId node : preferences->preferred) preferred.push_back(&cluster.node(node));
    if (const auto best = BestAmong(preferred, pool_shape, part, terms)) return best->assignment;
  }
  if (!among && part.admitted->nodes.size() <= NodeIndexes::kFewNodes) among = part.admitted->nodes;
  const auto best = among ? BestAmong(*among, pool_shape, part, terms)
                          : SearchIndexes(cluster, pool_shape, part, terms);
  return best ? std::optional(best->assignment) : std::nullopt;
}

bool FindNodes(Cluster& cluster, PoolShape& pool_shape, const PlacementTerms& terms,
               std::vector<Assignment>& assignments) {
  return FindWithRecord(pool_shape, terms, [&](auto freed) -> int64_t {
    if (!pool_shape.shape->IsPlainJob()) return AssignGang(cluster, pool_shape, terms, assignments);
    const auto assignment = FindNode(cluster, pool_shape, pool_shape.parts.front(), terms, freed);
    if (!assignment) return 1;
    assignments.assign(1, *assignment);
    if (!cluster.policy().topology.empty())
      assignments.front() = SpareEmptyDomains(cluster, pool_shape, terms, *assignment);
    return 0;
  });
}

}  // namespace berth::scheduler
