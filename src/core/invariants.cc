#include "core/invariants.h"

#include <map>
#include <set>

#include "base/text.h"
#include "core/obvious_model.h"
#include "scheduler/explain.h"

namespace berth {
namespace {

std::string Name(const Job& job) { return ShortId(job.id(), /*is_array=*/true); }

void CheckGang(const State& state, const Gang& gang, Faults& faults) {
  int64_t queued = 0;
  int64_t running = 0;
  std::set<NodeId> nodes;
  std::set<int64_t> lease_times;
  state.ForEachMember(gang, [&](const Job& job) {
    if (job.IsReleased()) queued += job.count;
    if (job.LiveRun() == nullptr || job.IsLeaving()) return;
    ++running;
    nodes.insert(job.progress().node_id());
    lease_times.insert(job.LiveRun()->lease_time_us());
  });
  const auto fault = [&](std::string_view what) {
    faults.push_back(fmt::format("gang {} {}", Printable(gang.key), what));
  };
  if (queued != gang.queued) fault("miscounts its queued members");
  if (running > 0 && (queued > 0 || !gang.IsComplete() || lease_times.size() > 1))
    fault("runs in part");
  if (gang.founder->gang->spread() && static_cast<int64_t>(nodes.size()) != running)
    fault("is not spread");
}

void CheckHold(const State& state, const Job& job, Faults& faults) {
  const uint64_t number = job.submission->number;
  int64_t open = 0;
  state.ScanMembers(number, 0, UINT32_MAX, [&](const Job& member) {
    if (!member.IsSettled() && !member.IsHeld()) open += member.count;
    return true;
  });
  if (job.progress().resume_time_us() != 0 ||
      (job.shared().at_once > 0 && open >= job.shared().at_once))
    return;
  for (uint32_t at = 0; at < job.count; ++at) {
    const auto is_awaited = [&](Dependency target) {
      if (target.when == v1::AFTER_EACH) target.index = job.range().At(at).index;
      bool live = false;
      state.jobs.ForEach([&](const Job& other) {
        const bool is_target =
            target.number == 0
                ? other.id().number < number &&
                      SetKey(other.shared().owner, other.shared().job_set) == target.set_key
                : other.range().Contains({target.number, target.index.value_or(other.index)});
        live = live || (is_target && !other.IsSettled());
      });
      return live;
    };
    if (std::ranges::none_of(job.shared().dependencies, is_awaited))
      faults.push_back(Name(job) + " is held for nothing");
  }
}

void CheckTotals(const State& state, Faults& faults) {
  std::map<std::string, Queue> queues;
  std::map<NodeId, Node> nodes;
  state.jobs.ForEach([&](const Job& job) {
    Queue& queue = queues[job.shared().queue];
    if (job.state == v1::JOB_STATE_QUEUED) queue.queued += job.count;
    if (job.LiveRun() == nullptr) return;
    Node& node = nodes[job.progress().node_id()];
    ++queue.runs;
    ++node.runs;
    queue.allocated.Add(job.Allocation());
    node.allocated.Add(job.Allocation());
  });
  state.queues.ForEach([&](const Queue& queue) {
    const Queue& sum = queues[queue.name()];
    if (std::tie(queue.queued, queue.runs, queue.allocated) !=
        std::tie(sum.queued, sum.runs, sum.allocated)) {
      faults.push_back("the totals of queue " + queue.name() + " are wrong");
    }
  });
  state.nodes.ForEach([&](const Node& node) {
    if (node.runs != nodes[node.id()].runs || node.allocated != nodes[node.id()].allocated) {
      faults.push_back("the totals of " + node.name() + " are wrong");
    }
  });
}

// Claims and grants count too, and the state has neither, so only a view without them is checked.
void CheckStandings(const View& view, Faults& faults) {
  bool has_soft_state = false;
  view.outlook.narrowings.ForEach([&](const auto& narrowing) {
    has_soft_state = has_soft_state || !narrowing->claimants.empty() || narrowing->has_grants;
  });
  if (has_soft_state) return;
  view.outlook.standings.ForEach([&](const auto& standing) {
    if (standing->used != ObviousUse(view.state, standing->key)) {
      faults.push_back(fmt::format("the scheduler is wrong about what '{}' holds in {}",
                                   standing->key.queue, standing->key.pool));
    }
  });
}

}  // namespace

Faults CheckEvent(const State& state, const Policy& policy, const stored::Event& event) {
  const stored::JobEvent& change = event.job();
  if (!change.has_leased() && !change.has_preempted()) return {};
  const Job& job = *state.FindJob(RangeOf(change.subject()).first());
  if (change.has_preempted()) {
    const bool allowed = job.needs().preemptible || !change.author().empty() ||
                         change.preempted().reason().starts_with("stopped to start again");
    return allowed ? Faults() : Faults{Name(job) + " is not preemptible"};
  }

  const Node& node = *state.nodes.Find(change.leased().node_id());
  Faults faults;
  const auto fault = [&](std::string_view what) {
    faults.push_back(fmt::format("{} on {} {}", Name(job), node.name(), what));
  };
  Room room = ObviousRoom(state, node);
  room.Add({job.needs().resources, change.leased().memory_bytes()}, change.leased().gpus(), -1);
  if (room.IsOverdrawn()) fault("overcommits it");
  if (!Admits(node.spec(), job.needs())) fault("breaks a constraint");
  if (state.CordonOn(*node.described) != nullptr ||
      state.CordonOnQueue(job.shared().queue) != nullptr)
    fault("breaks a cordon");
  if (!IsWithinLimits(state, policy, job, node, job.needs().On(node.capacity()),
                      job.needs().floating, nullptr))
    fault("breaks a limit");
  if (job.shared().gang != nullptr && !job.shared().gang->uniform_label().empty()) {
    const std::string& label = job.shared().gang->uniform_label();
    if (!LabelOf(node.spec(), label)) fault("lacks the gang's label");
    state.ForEachMember(*state.gangs.Find(job.GangKey()), [&](const Job& member) {
      if (member.LiveRun() == nullptr) return;
      if (LabelOf(state.nodes.Find(member.progress().node_id())->spec(), label) !=
          LabelOf(node.spec(), label))
        fault("splits its gang");
    });
  }
  return faults;
}

Faults CheckView(const View& view) {
  Faults faults;
  CheckTotals(view.state, faults);
  view.state.gangs.ForEach([&](const Gang& gang) { CheckGang(view.state, gang, faults); });
  CheckStandings(view, faults);
  view.outlook.pools.ForEach([&](const auto& pool) {
    std::set<JobId> holders;
    for (const PoolOutlook::Reserved& reserved : pool->reservations) {
      if (!holders.insert(reserved.job).second)
        faults.push_back(ShortId(reserved.job, true) + " has two reservations");
    }
  });
  return faults;
}

Faults CheckAtRest(const View& view) {
  Faults faults;
  Explainer explainer(view);
  const ObviousModel model(view.state, view);
  view.state.jobs.ForEach([&](const Job& job) {
    if (job.state != v1::JOB_STATE_QUEUED) return;
    if (job.IsHeld()) return CheckHold(view.state, job, faults);
    const std::string reason = explainer.Reason(job);
    if (model.CanStart(job)) faults.push_back(Name(job) + " could start, and waits: " + reason);
    if (reason.empty() || reason.find("are being placed") != std::string::npos) {
      faults.push_back(Name(job) + " has no true reason: " + reason);
    }
  });
  return faults;
}

std::string Dump(const View& view) {
  std::string text;
  view.state.nodes.ForEach([&](const Node& node) {
    text += fmt::format("\n{}{}: {} of {}; {} {}", node.name(),
                        view.presence.IsReady(node.id()) ? "" : " (away)",
                        FormatResources(node.allocated), FormatResources(node.capacity()),
                        node.described->pool, node.spec().machine());
  });
  Explainer explainer(view);
  view.state.jobs.ForEach([&](const Job& job) {
    if (job.IsSettled()) return;
    const Requirements& needs = job.needs();
    text += fmt::format(
        "\n{} x{} of {} in {}, {}{} at {}, {} {} for {}{}: {}", Name(job), job.count,
        job.shared().owner, job.shared().queue, needs.class_name,
        needs.preemptible ? " (preemptible)" : "", job.priority(), FormatResources(needs.resources),
        FormatResources(needs.floating), FormatDuration(needs.time_limit),
        job.shared().gang ? ", " + job.shared().gang->ShortDebugString() : "",
        job.LiveRun() != nullptr ? job.LiveRun()->node() + (job.IsLeaving() ? " leaving" : "")
                                 : explainer.Reason(job));
  });
  return text;
}

}  // namespace berth
