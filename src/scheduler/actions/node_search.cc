#include "scheduler/actions/node_search.h"

#include <algorithm>

#include "scheduler/nodes/trial_placement.h"

namespace berth::scheduler {
namespace {

// Up to this many nodes, looking at each is quicker than searching an index.
constexpr size_t kFewNodes = 32;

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

// Nodes in the tier kWithGpus are compared by the GpuPacker's cost, and others by what they have
// left, so that the fullest wins.
Score ScoreFit(NodeState& node, const Requirements& needs, const Fit& fit, Score::Tier tier) {
  const Available& available = fit.available();
  const auto choice = node.has_gpus ? node.pool->indexes.packer().Choose(available, fit.request())
                                    : GpuPacker::Choice();
  const Assignment assignment{&node, &needs, fit.request().memory_bytes, choice.gpus};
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
  const auto gives_too_much = [&](const NodeState& one) {
    return terms.default_memory_below != INT64_MAX && needs.resources.memory_bytes == 0 &&
           needs.MemoryOn(one.capacity()) >= terms.default_memory_below;
  };
  const auto members_on = [&](const NodeState& one) {
    if (gives_too_much(one)) return int64_t{0};
    return CapacityInMembers(FitOn(one, pool_shape, part, Horizon::Now(terms.MayUse(one))));
  };
  if (!IsCandidate(node, pool_shape, part) || gives_too_much(node) ||
      (!is_chosen && HasBetterSibling(node, pool_shape, part, members_on)))
    return std::nullopt;

  const bool may_use_reserved = terms.MayUse(node);
  const bool is_harmless = may_use_reserved && terms.IsHarmless(*node.reserved);
  if (!is_harmless) {
    if (const Fit fit = FitOn(node, pool_shape, part, Horizon::Now(/*with_reserved=*/false)))
      return ScoreFit(node, needs, fit,
                      node.has_gpus ? Score::Tier::kWithGpus : Score::Tier::kPlain);
  }
  if (may_use_reserved) {
    if (const Fit fit = FitOn(node, pool_shape, part, Horizon::Now(/*with_reserved=*/true)))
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
    index.Ascend(part.needs->resources.cpu_millis, part.least_memory, [&](NodeId node) {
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
  NodeState* packed = indexes.packer().Best(*part.needs, *part.filter);
  if (packed == nullptr) return best;
  if (auto score = ScoreNode(*packed, pool_shape, part, terms)) return score;
  // The packer's choice is ruled out for this job alone, as by a demand's avoided nodes. The packer
  // does not know such rules, so look at every node.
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
    return FitOn(node, pool_shape, hardest, Horizon::Now(terms.MayUse(node))).members();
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

bool AssignGang(Cluster& cluster, const PoolShape& pool_shape, const PlacementTerms& terms,
                std::vector<Assignment>& assignments) {
  const Pool& pool = *pool_shape.pool;
  if (pool_shape.shape->total.cpu_millis >
      pool.indexes.SpareCpu(MayUseAnyReservation(pool, terms))) {
    return false;
  }
  if (!pool_shape.shape->topology.label.empty())
    return AssignInOneDomain(cluster, pool_shape, terms, assignments);
  TrialPlacement trial(cluster, pool_shape.shape->topology, /*at_once=*/true);
  for (const PoolShape::Part& part : pool_shape.parts) {
    for (int64_t member = 0; member < part.count; ++member) {
      const auto assignment = FindNode(cluster, pool_shape, part, terms, std::nullopt);
      if (!assignment) return false;
      trial.Take(*assignment);
    }
  }
  assignments = trial.assignments();
  return true;
}

}  // namespace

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

bool IsCandidate(const NodeState& node, const PoolShape& pool_shape, const PoolShape::Part& part) {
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
  if (!among && part.admitted->nodes.size() <= kFewNodes) among = part.admitted->nodes;
  const auto best = among ? BestAmong(*among, pool_shape, part, terms)
                          : SearchIndexes(cluster, pool_shape, part, terms);
  return best ? std::optional(best->assignment) : std::nullopt;
}

bool FindNodes(Cluster& cluster, const PoolShape& pool_shape, const PlacementTerms& terms,
               std::vector<Assignment>& assignments) {
  if (!pool_shape.shape->IsPlainJob()) {
    return AssignGang(cluster, pool_shape, terms, assignments);
  }
  // A shape that did not fit can now fit only on the nodes freed since. That does not hold for a
  // job with a reservation, which may use more than others of its shape.
  const auto among = terms.own == nullptr
                         ? pool_shape.pool->indexes.FreedSince(pool_shape.failed_at)
                         : std::nullopt;
  const auto assignment = FindNode(cluster, pool_shape, pool_shape.parts.front(), terms, among);
  if (assignment) assignments.assign(1, *assignment);
  return assignment.has_value();
}

}  // namespace berth::scheduler
