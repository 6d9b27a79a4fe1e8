#include <algorithm>

#include "scheduler/incremental.h"

namespace berth::scheduler {
namespace {

// Only a preemptible gang needs to be known as one once it runs.
std::string EvictableGang(const Job& job) { return job.needs().preemptible ? job.GangKey() : ""; }

}  // namespace

IncrementalScheduler::IncrementalScheduler(const State& state, std::shared_ptr<const Policy> policy)
    : state_(state),
      policy_(std::move(policy)),
      cluster_(*policy_),
      backlog_(cluster_),
      claims_(cluster_, backlog_),
      demands_(cluster_, backlog_, claims_, rate_),
      intake_(state_, backlog_, claims_),
      publisher_(cluster_, policy_) {
  rate_.SetLimit(policy_->rate_limit);
}

void IncrementalScheduler::OnQueue(const Queue& queue) {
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
      if (job.IsReleased() && job.shared().queue == queue.name()) (intake_.*visit)(job);
    });
  };
  if (regroups) for_each_queued(&Intake::Remove);
  cluster_.Recount(accounts.Set(queue.settings));
  if (!regroups) return;
  for_each_queued(&Intake::Add);
  demands_.Requeue(queue.name());
}

void IncrementalScheduler::DropClaimsUnder(const KnownQueue& queue) {
  claims_.DropIf([&](const Claim& claim) {
    const KnownQueue* above = claim.lane->party->queue;
    while (above != nullptr && above != &queue) above = above->parent;
    return above != nullptr;
  });
}

void IncrementalScheduler::OnQueueDeleted(const std::string& name) {
  demands_.RemoveQueue(name);
  backlog_.Sweep();
  publisher_.ForgetQueue(*cluster_.accounts().Find(name));
  cluster_.accounts().Erase(name);
}

void IncrementalScheduler::OnNode(const Node& node) {
  if (node.id() < cluster_.sites().size()) {
    for (const Site* sibling : cluster_.site(node.id()).Siblings()) Clear(*sibling);
  }
  cluster_.Describe(node);
  Site& site = cluster_.site(node.id());
  SetAvailability(site, site.ready);
  nodes_changed_ = true;
}

void IncrementalScheduler::OnCordon(const v1::Cordon& cordon) {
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
  demands_.RevokeCordonedOffers();
  for (auto& [name, pool] : cluster_.pools()) {
    ++pool.layout;
    pool.Disturb();
  }
}

void IncrementalScheduler::SetReady(NodeId node, bool ready) {
  SetAvailability(cluster_.site(node), ready);
}

void IncrementalScheduler::SetAvailability(Site& site, bool ready) {
  const bool cordoned = state_.CordonOn(*site.described) != nullptr;
  if (!ready || cordoned) Clear(site);
  cluster_.SetAvailability(site, ready, cordoned);
}

void IncrementalScheduler::Clear(const Site& site) {
  claims_.DropOn(site);
  demands_.RevokeOn(site);
}

void IncrementalScheduler::OnRunBegan(const Job& job) {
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

void IncrementalScheduler::OnRunLeaving(const Job& job) {
  cluster_.MarkLeaving(cluster_.site(job.progress().node_id()), job.id(),
                       job.progress().preempted() && job.needs().preemptible);
}

void IncrementalScheduler::OnRunAmended(const Job& job) {
  cluster_.Amend(cluster_.site(job.progress().node_id()), job.id(), job.shared());
}

void IncrementalScheduler::OnRunEnded(const Job& job) {
  Site& site = cluster_.site(job.progress().node_id());
  cluster_.Vacate(site, job.id(), EvictableGang(job));
  claims_.Recheck(site);
  if (job.shared().gang != nullptr) intake_.TouchGang(job.GangKey());
}

}  // namespace berth::scheduler

std::unique_ptr<berth::Scheduler> berth::Scheduler::Make(const State& state,
                                                         std::shared_ptr<const Policy> policy) {
  return std::make_unique<scheduler::IncrementalScheduler>(state, std::move(policy));
}
