#include "scheduler/scheduler.h"

#include <algorithm>

namespace berth {
namespace {

std::string ReasonFor(const Victim& victim, const std::string& newcomer, const Share& account) {
  switch (victim.grounds) {
    case Grounds::kBorrowed: return fmt::format("preempted for {}, whose reserved room it had borrowed", newcomer);
    case Grounds::kUrgency: return fmt::format("preempted for {}, which is more urgent", newcomer);
    case Grounds::kFairShare: break;
  }
  const bool among_users = victim.occupant.account->queue == account.queue;
  return fmt::format("preempted for {}, to give {} its fair share", newcomer,
                     among_users ? "user " + account.user
                                 : "queue '" + account.queue->settings->name() + "'");
}

// Only a preemptible gang needs to be known as one once it runs.
std::string EvictableGang(const Job& job) { return job.needs().preemptible ? job.GangKey() : ""; }

}  // namespace

Scheduler::Scheduler(Model& model, std::shared_ptr<const Policy> policy)
    : state_(model.state()),
      policy_(std::move(policy)),
      cluster_(*policy_),
      backlog_(cluster_),
      claims_(cluster_, backlog_),
      demands_(cluster_, backlog_, claims_),
      intake_(state_, backlog_, claims_),
      publisher_(cluster_, policy_) {
  rate_.SetLimit(policy_->rate_limit);
  model.Observe(*this);
}

void Scheduler::OnQueue(const Queue& queue) {
  Accounts& accounts = cluster_.accounts();
  KnownQueue* known = accounts.Find(queue.name());
  if (known == nullptr) {
    accounts.Set(queue.settings).cordoned = state_.CordonOnQueue(queue.name()) != nullptr;
    return;
  }
  DropClaimsUnder(*known);
  const bool regroups = known->settings->fair_users() != queue.settings->fair_users();
  const auto for_each_queued = [&](void (Intake::*visit)(const Job&)) {
    state_.jobs.ForEach([&](const Job& job) {
      if (job.state == v1::JOB_STATE_QUEUED && job.shared().queue == queue.name()) (intake_.*visit)(job);
    });
  };
  if (regroups) for_each_queued(&Intake::Remove);
  cluster_.Recount(accounts.Set(queue.settings));
  if (!regroups) return;
  for_each_queued(&Intake::Add);
  demands_.Requeue(queue.name());
}

void Scheduler::DropClaimsUnder(const KnownQueue& queue) {
  claims_.DropIf([&](const Claim& claim) {
    const KnownQueue* above = claim.lane->party->queue;
    while (above != nullptr && above != &queue) above = above->parent;
    return above != nullptr;
  });
}

void Scheduler::OnQueueDeleted(const std::string& name) {
  demands_.RemoveQueue(name);
  backlog_.Sweep();
  publisher_.ForgetQueue(*cluster_.accounts().Find(name));
  cluster_.accounts().Erase(name);
}

void Scheduler::OnNode(const Node& node) {
  if (node.id() < cluster_.sites().size()) {
    for (const Site* sibling : cluster_.site(node.id()).Siblings()) Clear(*sibling);
  }
  cluster_.Describe(node);
  Site& site = cluster_.site(node.id());
  SetAvailability(site, site.ready);
  nodes_changed_ = true;
}

void Scheduler::OnCordon(const v1::Cordon& cordon) {
  if (cordon.kind() != v1::CORDON_KIND_QUEUE) {
    for (const auto& site : cluster_.sites()) {
      const bool of_node = cordon.kind() == v1::CORDON_KIND_NODE;
      if (cordon.name() == (of_node ? site->described->name : site->spec().executor())) {
        SetAvailability(*site, site->ready);
      }
    }
    return;
  }
  cluster_.accounts().ForEachQueue([&](KnownQueue& queue) {
    queue.cordoned = state_.CordonOnQueue(queue.settings->name()) != nullptr;
  });
  claims_.DropIf([](const Claim& claim) { return claim.lane->party->queue->cordoned; });
  for (auto& [name, pool] : cluster_.pools()) {
    ++pool.layout;  // Which lets go of the quotas that its jobs were keeping.
    pool.Disturb();
  }
}

void Scheduler::SetReady(NodeId node, bool ready) { SetAvailability(cluster_.site(node), ready); }

void Scheduler::SetAvailability(Site& site, bool ready) {
  const bool cordoned = state_.CordonOn(*site.described) != nullptr;
  if (!ready || cordoned) Clear(site);
  cluster_.SetAvailability(site, ready, cordoned);
}

void Scheduler::Clear(const Site& site) {
  claims_.DropOn(site);
  demands_.RevokeOn(site);
}

void Scheduler::OnRunBegan(const Job& job) {
  Site& site = cluster_.site(job.progress().node_id());
  const Requirements& needs = job.needs();
  Occupant run{.id = job.id(),
               .shared = &job.shared(),
               .memory_bytes = job.LiveRun()->reserved_memory_bytes(),
               .gpus = job.Gpus(),
               .since = FromMicros(job.LiveRun()->lease_time_us()),
               .sheltered = job.progress().sheltered()};
  run.borrower = site.hold != nullptr && needs.preemptible && needs.survives_preemption &&
                 needs.urgency <= site.hold->reservation->turn.urgency && !site.Returns(run) &&
                 !site.Open().Fits(run.portion());
  cluster_.Occupy(site, run, EvictableGang(job));
  if (needs.resources.gpu_millis > 0) site.pool->room.packer().Observe(run.portion());
}

void Scheduler::OnRunLeaving(const Job& job) {
  cluster_.MarkLeaving(cluster_.site(job.progress().node_id()), job.id(), job.progress().preempted());
}

void Scheduler::OnRunEnded(const Job& job) {
  Site& site = cluster_.site(job.progress().node_id());
  cluster_.Vacate(site, job.id(), EvictableGang(job));
  claims_.Recheck(site);
  if (job.shared().gang != nullptr) intake_.TouchGang(job.GangKey());
}

const Decision* Scheduler::Propose() {
  decision_.starts.clear();
  decision_.evictions.clear();
  decision_.claimant.reset();
  decision_.yield = false;
  plan_.is_claim = false;
  while (true) {
    if (!pass_) {
      backlog_.Sweep();
      if (std::exchange(nodes_changed_, false)) backlog_.Reassign();
      intake_.SettleGangs();
      if (StartClaim()) return &decision_;
      Pool* pool = NextDuePool();
      if (pool == nullptr) break;
      publisher_.NotePass(*pool, now_.wall);
      pass_.emplace(cluster_, rate_, *pool, now_);
    }
    const Pass::Outcome outcome = pass_->Next(plan_);
    if (outcome == Pass::Outcome::kDone) {
      pass_.reset();
      continue;
    }
    decision_.yield = outcome == Pass::Outcome::kTired;
    if (!decision_.yield) Decide();
    return &decision_;
  }
  publisher_.EndRound();
  last_pool_ = nullptr;
  return nullptr;
}

Pool* Scheduler::NextDuePool() {
  Cluster::Pools& pools = cluster_.pools();
  const auto is_due = [&](const auto& entry) {
    const Pool& pool = entry.second;
    return pool.dirty || pool.revisit || (pool.wake_at && *pool.wake_at <= now_.steady);
  };
  const auto after = last_pool_ != nullptr ? pools.upper_bound(last_pool_->name) : pools.begin();
  auto next = std::find_if(after, pools.end(), is_due);
  if (next == pools.end()) next = std::ranges::find_if(pools, is_due);
  if (next == pools.end()) return nullptr;
  last_pool_ = &next->second;
  return &next->second;
}

bool Scheduler::StartClaim() {
  const Claim* claim = claims_.NextReady();
  if (claim == nullptr) return false;
  members_ = claim->members;
  plan_ = {.lane = claim->lane, .rank = claim->rank, .seats = claim->seats, .sheltered = claim->sheltered};
  Pool& pool = *plan_.seats.front().site->pool;
  plan_.account = &Accounts::AccountOf(*plan_.lane->party, pool);
  claims_.Drop(members_.front());
  publisher_.NotePass(pool, now_.wall);
  ProposeStarts();
  return true;
}

void Scheduler::FindMembers() {
  members_.assign(1, plan_.rank.id());
  const Shape& shape = plan_.lane->known->shape;
  if (shape.members == 1) return;
  members_ = MembersInOrder(state_, *state_.gangs.Find(state_.FindJob(members_[0])->GangKey()), shape);
}

void Scheduler::ProposeStarts() {
  for (const Seat& seat : plan_.seats) publisher_.NoteStart(*plan_.account, seat);
  if (Demands::IsDemand(*plan_.lane)) {
    return demands_.GrantNow(*plan_.lane, plan_.rank, plan_.seats.front(), now_.wall);
  }
  intake_.Expect(plan_.rank.number, plan_.lane);
  for (size_t at = 0; at < members_.size(); ++at) {
    const Seat& seat = plan_.seats[at];
    decision_.starts.push_back({members_[at], seat.site->id(), seat.gpus, plan_.sheltered});
  }
}

void Scheduler::Decide() {
  FindMembers();
  const auto starts = static_cast<int64_t>(members_.size());
  rate_.Take(starts);
  for (KnownQueue* queue = plan_.account->queue; queue != nullptr; queue = queue->parent) {
    queue->rate.Take(starts);
  }
  if (!plan_.is_claim) return ProposeStarts();

  std::string newcomer = "a front end";
  if (!Demands::IsDemand(*plan_.lane)) {
    const Job& job = *state_.FindJob(plan_.rank.id());
    const bool in_gang = job.shared().gang != nullptr;
    newcomer = "job " + ShortId(job.id(), job.submission->is_array() && !in_gang);
    if (job.count > 1 && !in_gang) decision_.claimant = job.id();
  }
  for (const Victim& victim : plan_.victims) {
    if (victim.occupant.kind == Occupant::Kind::kGrant) {
      demands_.Revoke(victim.occupant.id);
      continue;
    }
    ForEachRun(victim, [&](Site& site, JobId id) {
      if (const Occupant& run = *site.Find(id); run.HoldsLater()) publisher_.NoteEviction(site, run);
    });
    decision_.evictions.push_back({victim.occupant.id, ReasonFor(victim, newcomer, *plan_.account)});
  }
}

void Scheduler::Confirm() {
  intake_.Expect(0, nullptr);
  if (!std::exchange(plan_.is_claim, false)) return;
  if (Demands::IsDemand(*plan_.lane)) {
    return demands_.ClaimFor(*plan_.lane, plan_.rank, plan_.seats.front(), now_.wall);
  }
  std::vector<const Template*> templates;
  templates.reserve(members_.size());
  for (const JobId id : members_) templates.push_back(&state_.FindJob(id)->shared());
  claims_.Add({plan_.lane, plan_.rank, members_, plan_.seats, plan_.sheltered}, templates, now_.wall);
}

void Scheduler::Rest() {
  if (pass_) pass_->pool().revisit = true;
  pass_.reset();
}

std::optional<SteadyTime> Scheduler::NextDeadline() const {
  std::optional<SteadyTime> next;
  for (const auto& [name, pool] : cluster_.pools()) {
    if (pool.wake_at) next = std::min(next.value_or(*pool.wake_at), *pool.wake_at);
  }
  return next;
}

}  // namespace berth
