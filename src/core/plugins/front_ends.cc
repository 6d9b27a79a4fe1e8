#include "core/plugins/front_ends.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "core/jobs/runs.h"
#include "model/validation/spec.h"
#include "scheduler/backlog/demands.h"
#include "scheduler/explain/wording.h"
#include "scheduler/feasibility/constraints.h"

namespace berth {
namespace {

using scheduler::Demands;

Status CheckDemandCount(int64_t count) {
  if (count >= 0 && count <= limits::kArraySize) return Ok();
  return Invalid("count: {} is not between 0 and {}", count, limits::kArraySize);
}

Status Found(bool found, std::string_view what, uint64_t id) {
  return found ? Ok() : Error(Code::kNotFound, "there is no {} {}", what, id);
}

// The combined resources of some grants on one node.
struct Granted {
  void Add(const Demands::GrantState& held) {
    available.Add(NodeRequest::Of(held.grant.resources), held.grant.gpus, 1);
    available.amounts.Add(held.shared->needs->floating);
    whole.Add(held.grant.resources);
    for (const auto& [queue, amounts] : held.grant.reserved) reserved[queue].Add(amounts);
  }

  // Takes the resources for one job, and returns its GPUs.
  Result<Devices> Take(const Node& node, const stored::Template& shared) {
    const Requirements needs = Requirements::Of(shared);
    const v1::JobSpec& spec = shared.spec();
    if (spec.queue() != holder.queue || needs.class_name != holder.needs->class_name)
      return Invalid("the grant is for queue '{}' and class {}", holder.queue,
                     holder.needs->class_name);
    if (spec.has_gang()) return Invalid("a gang cannot start from a grant");
    if (needs.exclusive) return Invalid("an exclusive job cannot start from a grant");
    if (const Refusal refusal = CheckConstraints(needs.of_node, node.spec()))
      return Invalid("{} on {}", DescribeExclusion(refusal.ToReason()), node.name());
    // Each grant has one slot, but several jobs may share a grant on a node that does not limit
    // runs.
    if (node.description->slots == kUnlimitedSlots) available.slots = 1;
    available.places = 1;
    Resources size = needs.On(node.capacity());
    size.Add(needs.floating);
    const NodeRequest request = NodeRequest::Of(size);
    if (!available.Fits(request))
      return Invalid("the jobs need more than the grant's {}", FormatResources(whole));
    for (const auto& [queue, amounts] : needs.reserved) {
      if (!amounts.FitsIn(reserved[queue]))
        return Invalid("the jobs need more of what is reserved for '{}' than the grant has", queue);
      reserved[queue].Add(amounts, -1);
    }
    const Devices devices = available.ChooseDevices(size.gpu_millis);
    available.Add(request, devices, -1);
    return devices;
  }

  const Template& holder;
  Available available;
  ReservedAmounts reserved;
  Resources whole;
};

}  // namespace

Result<DemandId> FrontEnds::AddDemand(const Ask& ask) {
  const State& state = recorder_.state();
  RETURN_IF_ERROR(CheckDemandCount(ask.count));
  for (const auto* nodes : {&ask.preferences.preferred, &ask.preferences.avoided}) {
    for (const NodeId node : *nodes)
      RETURN_IF_ERROR(Found(state.nodes.Find(node) != nullptr, "node", node));
  }
  if (ask.spec.has_gang()) return Invalid("a demand cannot be a gang");
  v1::SubmitRequest request;
  v1::JobSpec& spec = *request.add_jobs() = ask.spec;
  if (spec.main().empty()) spec.add_main()->add_command("demand");
  ASSIGN_OR_RETURN(SubmitCommand command, PrepareSubmit(request, ask.owner, {.from_grant = true}));
  stored::Template& shared = *command.jobs.mutable_templates(0);
  shared.set_sharer(ask.sharer);
  RETURN_IF_ERROR(CompleteTemplate(state, policy_, shared));
  return demands_.Add(std::make_shared<const Template>(SerializeStably(shared),
                                                       std::make_shared<const std::string>()),
                      ask.count, ask.preferences, ask.number.value_or(state.next_number - 1),
                      ask.offers);
}

Status FrontEnds::SetCount(DemandId id, int64_t count) {
  RETURN_IF_ERROR(CheckDemandCount(count));
  return Found(demands_.SetCount(id, count), "demand", id);
}

Status FrontEnds::RemoveDemand(DemandId id) { return Found(demands_.Remove(id), "demand", id); }

Status FrontEnds::SetDeclined(DemandId id, NodeId node, std::vector<OfferSize> sizes) {
  return Found(demands_.SetDeclined(id, node, std::move(sizes)), "demand", id);
}

Status FrontEnds::SetYields(DemandId id, bool yields) {
  return Found(demands_.SetYields(id, yields), "demand", id);
}

Status FrontEnds::Yield(GrantId id) { return Found(demands_.Yield(id), "grant", id); }

Status FrontEnds::Release(GrantId id) { return Found(demands_.Release(id), "grant", id); }

int64_t FrontEnds::JobsAllowed(std::span<const GrantId> ids) const {
  const Demands::GrantState* first = ids.empty() ? nullptr : demands_.FindGrant(ids.front());
  // Accept refuses a grant that is gone, and names that as the cause.
  return first != nullptr ? demands_.JobsAllowed(*first, std::ssize(ids)) : INT64_MAX;
}

Result<std::vector<Devices>> FrontEnds::FitInGrants(std::span<const GrantId> ids,
                                                    const SubmitCommand& command) const {
  const State& state = recorder_.state();
  const Demands::GrantState* first = demands_.FindGrant(ids.front());
  RETURN_IF_ERROR(Found(first != nullptr, "grant", ids.front()));
  if (state.CordonOnQueue(first->shared->queue) != nullptr)
    return Error(Code::kFailedPrecondition, "queue '{}' is cordoned", first->shared->queue);
  Granted granted{*first->shared};
  std::set<GrantId> seen;
  for (const GrantId id : ids) {
    const Demands::GrantState* held = demands_.FindGrant(id);
    RETURN_IF_ERROR(Found(held != nullptr && seen.insert(id).second, "grant", id));
    if (held->grant.node != first->grant.node || held->shared->queue != first->shared->queue)
      return Invalid("the grants are not of one node and queue");
    granted.Add(*held);
  }
  if (const int64_t most = JobsAllowed(ids); command.jobs.entries_size() > most) {
    return Error(Code::kFailedPrecondition,
                 "a limit on jobs in queue '{}' leaves room for {}, not for {}",
                 first->shared->queue, most, command.jobs.entries_size());
  }
  std::vector<Devices> devices;
  for (const stored::Submitted::Entry& entry : command.jobs.entries()) {
    if (command.dry_run || !entry.particulars().array().empty() ||
        !entry.particulars().key().empty())
      return Invalid(
          "a job that starts from a grant cannot be an array, have a key, or be a dry run");
    stored::Template shared = command.jobs.templates(static_cast<int>(entry.template_index()));
    RETURN_IF_ERROR(CompleteTemplate(state, policy_, shared));
    ASSIGN_OR_RETURN(devices.emplace_back(),
                     granted.Take(*state.nodes.Find(first->grant.node), shared));
  }
  return devices;
}

Result<std::vector<Admitted>> FrontEnds::Accept(std::span<const GrantId> ids,
                                                SubmitCommand command) {
  ASSIGN_OR_RETURN(const std::vector<Devices> devices, FitInGrants(ids, command));
  ASSIGN_OR_RETURN(std::vector<Admitted> admitted,
                   SubmitJobs(recorder_, policy_, std::move(command)));
  const Demands::GrantState& first = *demands_.FindGrant(ids.front());
  const NodeId node = first.grant.node;
  demands_.CountStartsFrom(first, std::ssize(admitted));
  for (const GrantId id : ids) demands_.Release(id);
  for (size_t at = 0; at < admitted.size(); ++at) {
    agents_.Launch(LeaseRun(recorder_, {admitted[at].first, node, devices[at]}));
  }
  return admitted;
}

void FrontEnds::Kill(JobId id, const std::string& author, const std::string& reason,
                     std::optional<Duration> grace) {
  const Job* found = recorder_.state().FindJob(id);
  if (found == nullptr) return;
  const Job job = found->Narrowed(JobRange::Of(id));
  if (!HasEnded(job.state)) CancelJob(recorder_, job, author, reason);
  if (job.LiveRun() != nullptr) agents_.Stop(job, grace);
}

void FrontEnds::PutRecord(std::string key, std::string value) {
  recorder_.SetRecord(std::move(key), std::move(value));
}

void FrontEnds::DeleteRecord(const std::string& key) { recorder_.DeleteRecord(key); }

bool FrontEnds::CatchUp() {
  for (bool any = false; !plugins_.empty(); any = true) {
    bool quiet = true;
    for (; delivered_events_ < recorder_.row().events_size(); ++delivered_events_) {
      for (const auto& plugin : plugins_)
        plugin->OnEvent(recorder_.row().events(delivered_events_));
    }
    if (const std::vector<GrantChange> changes = demands_.TakeChanges(); !changes.empty()) {
      for (const auto& plugin : plugins_) plugin->OnGrants(changes);
      quiet = false;
    }
    for (const auto& plugin : plugins_) {
      if (plugin->NextDeadline().value_or(SteadyTime::max()) > steady_) continue;
      plugin->OnDeadline();
      quiet = false;
    }
    if (quiet) return any;
  }
  return false;
}

void FrontEnds::OnNodeLost(NodeId node) {
  for (const auto& plugin : plugins_) plugin->OnNodeLost(node);
}

std::optional<SteadyTime> FrontEnds::NextDeadline() const {
  std::optional<SteadyTime> next;
  for (const auto& plugin : plugins_) next = Earlier(next, plugin->NextDeadline());
  return next;
}

std::vector<std::function<void()>> FrontEnds::TakeOutputs() {
  BERTH_CHECK(plugins_.empty() || delivered_events_ == recorder_.row().events_size());
  delivered_events_ = 0;
  std::vector<std::function<void()>> outputs;
  for (const auto& plugin : plugins_) {
    if (auto output = plugin->TakeOutput()) outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace berth
