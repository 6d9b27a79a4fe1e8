#include "scheduler/actions/eviction_search.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "scheduler/fairshare/share_quotas.h"
#include "scheduler/nodes/trial_placement.h"

namespace berth::scheduler {
namespace {

// The search for one member stops once it has about this many nodes to compare. The search for a
// gang tries at most this many domains.
constexpr int kChoices = 16;

// The job or gang for which victims are sought.
struct Preemptor {
  ShareNode& account;
  const PoolShape& pool_shape;
  const Reservation* own = nullptr;
  bool has_reservation = false;  // See Candidate.
  bool with_victims = false;
};

PlacementTerms TermsOf(const Candidate& job, Time now) {
  PlacementTerms terms = job.Terms(now);
  // A preemptor may not borrow resources, since it would then be preempted itself. Nor can it count
  // on ending before a reservation starts, since its own start time is unknown.
  terms.may_borrow = false;
  terms.beside_gpus =
      std::max(terms.beside_gpus, std::exchange(terms.borrows_from_gpus, GpuRule::kNone));
  terms.end = Time::max();
  terms.predicted = {};
  return terms;
}

// Calls `visit(NodeState&, JobId)` for the group's victims, starting at `from`. Stops and returns
// false if `visit` returns false.
template <class Visit>
bool ForEachIn(const Victims::Group& group, VictimOrder from, Visit visit) {
  const auto& victims = group.account->victims.in_order;
  for (auto at = victims.lower_bound(from);
       at != victims.end() && at->first.tier == group.loss.tier; ++at) {
    if (!visit(*at->second, at->first.id)) return false;
  }
  return true;
}

// The groups whose victims may count against the quotas of a node.
std::vector<Victims::Group> GroupsCountedIn(const ShareNode& share, const Victims& victims) {
  if (share.kind != ShareKind::kUserTotal) return victims.GroupsUnder(share);
  std::vector<Victims::Group> groups = victims.GroupsUnder(*share.parent);
  std::erase_if(groups, [&](const Victims::Group& group) {
    return LimitedUserOf(group.account->user) != share.user;
  });
  return groups;
}

// One search for the nodes and victims of all members, within one domain if the gang needs that. It
// marks victims as terminating and places members on trial, and its destructor undoes both.
class EvictionSearch {
 public:
  EvictionSearch(Cluster& cluster, const Preemptor& preemptor, const PlacementTerms& terms,
                 const Victims& victims, int64_t& visits)
      : cluster_(cluster),
        preemptor_(preemptor),
        pool_shape_(preemptor.pool_shape),
        terms_(terms),
        victims_(victims),
        visits_(visits),
        trial_(cluster, pool_shape_.shape->topology, /*at_once=*/false) {}
  EvictionSearch(const EvictionSearch&) = delete;
  EvictionSearch& operator=(const EvictionSearch&) = delete;
  ~EvictionSearch() {
    for (const Eviction& eviction : evictions_) Undo(eviction);
  }

  // Fills in the plan if it succeeds. `domain` must be sorted by id. Call this only once.
  bool Run(std::optional<std::span<NodeState* const>> domain, Plan& plan) {
    domain_ = domain;
    for (const PoolShape::Part& part : pool_shape_.parts) {
      hopeless_.clear();
      resume_.clear();
      // A single job has just been tried, unless a quota is in its way.
      may_fit_ = pool_shape_.shape->members > 1 ||
                 CheckQuotas(preemptor_.account, *pool_shape_.shape, pool_shape_.most(),
                             preemptor_.has_reservation);
      for (int64_t member = 0; member < part.count; ++member) {
        if (!AssignMember(part)) return false;
      }
    }
    size_ = SizeOf(trial_.assignments());
    while (const QuotaViolation violation = RemainingViolation()) {
      if (!EvictForQuota(violation)) return false;
    }
    Reprieve();
    plan.assignments = trial_.assignments();
    plan.victims.clear();
    for (const Eviction& eviction : evictions_) plan.victims.push_back(eviction.victim);
    return true;
  }

 private:
  struct Eviction {
    Victim victim;
    std::vector<std::pair<NodeState*, JobId>> runs;
  };

  QuotaViolation RemainingViolation() const {
    return CheckQuotas(preemptor_.account, *pool_shape_.shape, size_, preemptor_.has_reservation,
                       Horizon::Kind::kAfterEvictions);
  }

  bool IsInReach(const NodeState& node, const PoolShape::Part& part) const {
    return IsCandidate(node, pool_shape_, part) && !terms_.RulesOut(node, *part.needs) &&
           (!domain_ || std::ranges::binary_search(*domain_, node.id(), {}, &NodeState::id));
  }

  // Prefers free resources, then those that terminating runs will free, and only then new victims.
  bool AssignMember(const PoolShape::Part& part) {
    std::optional<Assignment> assignment;
    if (may_fit_) assignment = FindNode(cluster_, pool_shape_, part, terms_, domain_);
    may_fit_ = assignment.has_value();
    if (!assignment) assignment = AssignToTerminating(part);
    if (!assignment && preemptor_.with_victims) assignment = AssignByEviction(part);
    if (assignment) trial_.Take(*assignment);
    return assignment.has_value();
  }

  std::optional<Assignment> AssignAfterEvictions(NodeState& node, const PoolShape::Part& part,
                                                 bool with_reserved) const {
    const Fit fit =
        FitOn(node, pool_shape_, part, Horizon::AfterEvictions(with_reserved, terms_.beside_gpus));
    if (!fit) return std::nullopt;
    return Assignment{&node, part.needs, fit.request(),
                      fit.available().ChooseDevices(fit.request().gpu_millis)};
  }

  std::optional<Assignment> AssignToTerminating(const PoolShape::Part& part) {
    std::optional<Assignment> assignment;
    const auto visit = [&](NodeId id) {
      NodeState& node = cluster_.node(id);
      ++visits_;
      if (IsInReach(node, part)) assignment = AssignAfterEvictions(node, part, terms_.MayUse(node));
      return !assignment;
    };
    const Resources& size = part.needs->resources;
    const NodeIndexes& indexes = pool_shape_.pool->indexes;
    if (size.gpu_millis > 0) {
      indexes.terminating_with_gpus().Ascend(size.gpu_millis, size.cpu_millis, visit);
    } else {
      indexes.terminating().Ascend(size.cpu_millis, pool_shape_.LeastMemory(part), visit);
    }
    return assignment;
  }

  std::optional<Assignment> AssignByEviction(const PoolShape::Part& part) {
    struct Choice {
      NodeState* node;
      std::vector<Victim> victims;
      Victim::Loss loss;
    };
    std::vector<Choice> choices;
    const auto consider = [&](NodeState& node) {
      if (!IsInReach(node, part) || hopeless_.contains(node.id()) ||
          std::ranges::find(choices, &node, &Choice::node) != choices.end()) {
        return;
      }
      ++visits_;
      if (auto victims = victims_.On(node, part)) {
        Choice& choice = choices.emplace_back(Choice{&node, *std::move(victims)});
        for (const Victim& victim : choice.victims) choice.loss.Add(victim.loss);
      } else {
        hopeless_.insert(node.id());
      }
    };
    const auto consider_machine = [&](NodeState& node, JobId /*victim*/) {
      for (NodeState* sibling : node.Siblings()) consider(*sibling);
      return choices.size() < kChoices;
    };
    if (terms_.own != nullptr) {
      for (NodeState* node : terms_.own->nodes) {
        if (!consider_machine(*node, {})) break;
      }
    }
    for (const auto& [node, borrowers] : pool_shape_.pool->gpu_borrowers) {
      if (part.needs->resources.gpu_millis == 0 || !consider_machine(cluster_.node(node), {}))
        break;
    }
    for (const Victims::Group& group : victims_.GroupsUnder(pool_shape_.pool->root)) {
      // Victims that were of no use to one member are of no use to the next, so resume after them.
      VictimOrder& from =
          resume_.try_emplace({group.account, group.loss.tier}, group.first).first->second;
      const auto visit = [&](NodeState& node, JobId id) {
        if (choices.empty()) from = VictimOrder::Of(*node.Find(id));
        return consider_machine(node, id);
      };
      if (!ForEachIn(group, from, visit)) break;
    }

    std::ranges::stable_sort(choices, {}, &Choice::loss);
    for (const Choice& choice : choices) {
      for (const Victim& victim : choice.victims) Evict(victim);
      if (auto assignment = AssignAfterEvictions(*choice.node, part, /*with_reserved=*/true))
        return assignment;
      // The victims freed enough on the machine, but this node itself still has too little.
      for (size_t left = choice.victims.size(); left > 0; --left) {
        Undo(evictions_.back());
        evictions_.pop_back();
      }
    }
    return std::nullopt;
  }

  // Evicts one victim that counts against the violated quota. False if there is none.
  bool EvictForQuota(const QuotaViolation& violation) {
    if (!preemptor_.with_victims) return false;
    std::optional<Victim> best;
    for (const Victims::Group& group : GroupsCountedIn(*violation.share, victims_)) {
      ForEachIn(group, group.first, [&](NodeState& node, JobId id) {
        ++visits_;
        const Tenancy& tenancy = *node.Find(id);
        if (AmountTaken(*violation.quota, tenancy) == 0) {
          return true;
        }
        const auto victim = victims_.Consider(node, tenancy, {});
        if (victim && (!best || victim->loss < best->loss)) best = victim;
        return !victim;
      });
    }
    if (best) Evict(*best);
    return best.has_value();
  }

  void Evict(const Victim& victim) {
    Eviction& eviction = evictions_.emplace_back(Eviction{victim});
    ForEachRun(victim, [&](NodeState& node, JobId id) {
      if (node.Find(id)->HoldsLater()) eviction.runs.emplace_back(&node, id);
    });
    Redo(eviction);
  }

  void Redo(const Eviction& eviction) {
    for (const auto& [node, id] : eviction.runs)
      cluster_.SetKind(*node, id, Tenancy::Kind::kTerminating);
  }

  void Undo(const Eviction& eviction) {
    for (const auto& [node, id] : eviction.runs)
      cluster_.SetKind(*node, id, eviction.victim.tenancy.kind);
  }

  // Spares the victims that turn out not to be needed, those with most to lose first. A later
  // victim, such as a gang, may have freed enough to make an earlier one unnecessary.
  void Reprieve() {
    if (evictions_.size() < 2) return;
    std::ranges::stable_sort(evictions_, std::greater(),
                             [](const Eviction& eviction) { return eviction.victim.loss; });
    std::erase_if(evictions_, [&](const Eviction& eviction) {
      Undo(eviction);
      const bool needed =
          RemainingViolation() || std::ranges::any_of(eviction.runs, [&](const auto& run) {
            const NodeState& node = *run.first;
            return node.own.later.IsOvercommitted() ||
                   (node.machine && node.machine->balance.later.IsOvercommitted()) ||
                   (node.reserved != nullptr && !terms_.MayUse(node));
          });
      if (needed) Redo(eviction);
      return !needed;
    });
  }

  Cluster& cluster_;
  const Preemptor& preemptor_;
  const PoolShape& pool_shape_;
  const PlacementTerms& terms_;
  const Victims& victims_;
  int64_t& visits_;
  TrialPlacement trial_;
  std::optional<std::span<NodeState* const>> domain_;
  std::vector<Eviction> evictions_;
  // The nodes on which no victims make room for a member of the current part.
  absl::flat_hash_set<NodeId> hopeless_;
  // Where the scan of each group of victims resumes, by account and tier.
  absl::flat_hash_map<std::pair<const ShareNode*, int64_t>, VictimOrder> resume_;
  bool may_fit_ = false;  // The next member may fit in resources that are free now.
  Resources size_;
};

// The domains that are worth trying, the likeliest first: that of the job's own reservation, those
// where runs are terminating, and those of the first victims.
std::vector<std::string_view> FindDomains(Cluster& cluster, const Preemptor& preemptor,
                                          const Victims& victims) {
  const PoolShape& pool_shape = preemptor.pool_shape;
  std::vector<std::string_view> domains;
  const auto add = [&](const NodeState& node, JobId /*victim*/) {
    const auto domain = pool_shape.shape->topology.DomainOf(node.spec());
    if (domain && pool_shape.parts.front().filter->Has(node.id()) &&
        std::ranges::find(domains, *domain) == domains.end())
      domains.push_back(*domain);
    return domains.size() < kChoices;
  };
  if (preemptor.own != nullptr) add(*preemptor.own->nodes.front(), {});
  pool_shape.pool->indexes.terminating().Descend(
      [&](NodeId node) { return add(cluster.node(node), {}) && domains.size() < kChoices / 2; });
  if (!preemptor.with_victims) return domains;
  for (const Victims::Group& group : victims.GroupsUnder(pool_shape.pool->root)) {
    if (!ForEachIn(group, group.first, add)) break;
  }
  return domains;
}

}  // namespace

bool FindVictims(const PassContext& pass, const Candidate& job, bool with_victims, Plan& plan,
                 SearchNotes notes) {
  Cluster& cluster = pass.cluster();
  int64_t& visits = notes.visits;
  const PoolShape& pool_shape = job.pool_shape();
  const Preemptor preemptor{job.account, pool_shape, job.own, job.HasReservation(), with_victims};
  const PlacementTerms terms = TermsOf(job, pass.now().wall);
  const Victims victims(job.account, pool_shape, terms, cluster.policy().protected_fraction,
                        {cluster.policy().min_run_time, &notes.safe_until});
  const QuotaViolation violation =
      CheckQuotas(job.account, *pool_shape.shape, pool_shape.least(), job.HasReservation(),
                  Horizon::Kind::kAfterEvictions);
  if (violation && (!preemptor.with_victims || GroupsCountedIn(*violation.share, victims).empty()))
    return false;

  if (pool_shape.shape->topology.label.empty()) {
    return EvictionSearch(cluster, preemptor, terms, victims, visits).Run(std::nullopt, plan);
  }
  return std::ranges::any_of(FindDomains(cluster, preemptor, victims), [&](std::string_view value) {
    const std::vector<NodeState*> domain = NodesInDomain(pool_shape, value);
    visits += static_cast<int64_t>(domain.size());
    return EvictionSearch(cluster, preemptor, terms, victims, visits).Run(domain, plan);
  });
}

}  // namespace berth::scheduler
