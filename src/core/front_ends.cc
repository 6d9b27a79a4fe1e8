#include "core/front_ends.h"

#include <algorithm>

#include "base/limits.h"
#include "core/runs.h"
#include "model/spec.h"
#include "scheduler/demands.h"

namespace berth {
namespace {

using scheduler::Demands;

Status CheckCount(int64_t count) {
  if (count >= 0 && count <= limits::kArraySize) return Ok();
  return Invalid("count: {} is not between 0 and {}", count, limits::kArraySize);
}

Status Found(bool found, std::string_view what, uint64_t id) {
  return found ? Ok() : Error(Code::kNotFound, "there is no {} {}", what, id);
}

Room RoomOf(const Demands::Held& held) {
  Room room;
  room.Add({held.grant.resources, held.grant.resources.memory_bytes}, held.grant.gpus, 1);
  room.amounts.Add(held.shared->needs->floating);
  return room;
}

// Takes room for one job, and returns its devices.
Result<Devices> TakeRoom(const Demands::Held& held, const Node& node,
                         const stored::Template& shared, Room& room) {
  const Requirements needs = Requirements::Of(shared);
  const v1::JobSpec& spec = shared.spec();
  if (spec.queue() != held.shared->queue || needs.class_name != held.shared->needs->class_name) {
    return Invalid("the grant is for queue '{}' and class {}", held.shared->queue,
                   held.shared->needs->class_name);
  }
  if (spec.has_gang()) return Invalid("a gang cannot start from a grant");
  if (!Admits(node.spec(), needs))
    return Invalid("{} on {}", ExplainRefusal(node.spec(), needs), node.name());
  Resources size = needs.On(node.capacity());
  size.Add(needs.floating);
  const Portion portion{size, size.memory_bytes};
  if (!room.Fits(portion)) {
    return Invalid("the jobs need more than the grant's {}", FormatResources(held.grant.resources));
  }
  const Devices devices = room.ChooseDevices(size.gpu_millis);
  room.Add(portion, devices, -1);
  return devices;
}

}  // namespace

Result<DemandId> FrontEnds::AddDemand(const Ask& ask) {
  const State& state = recorder_.state();
  RETURN_IF_ERROR(CheckCount(ask.count));
  for (const auto* nodes : {&ask.wishes.preferred, &ask.wishes.avoided}) {
    for (const NodeId node : *nodes)
      RETURN_IF_ERROR(Found(state.nodes.Find(node) != nullptr, "node", node));
  }
  if (ask.spec.has_gang()) return Invalid("a demand cannot be a gang");
  v1::SubmitRequest request;
  v1::JobSpec& spec = *request.add_jobs() = ask.spec;
  if (spec.main().empty()) spec.add_main()->add_command("demand");
  ASSIGN_OR_RETURN(SubmitCommand command, PrepareSubmit(request, ask.owner));
  stored::Template& shared = *command.jobs.mutable_templates(0);
  RETURN_IF_ERROR(Complete(state, policy_, shared));
  return demands_.Add(std::make_shared<const Template>(SerializeStably(shared),
                                                       std::make_shared<const std::string>()),
                      ask.count, ask.wishes, state.next_number - 1);
}

Status FrontEnds::SetCount(DemandId id, int64_t count) {
  RETURN_IF_ERROR(CheckCount(count));
  return Found(demands_.SetCount(id, count), "demand", id);
}

Status FrontEnds::RemoveDemand(DemandId id) { return Found(demands_.Remove(id), "demand", id); }

Status FrontEnds::Release(GrantId id) { return Found(demands_.Release(id), "grant", id); }

Result<std::vector<Admitted>> FrontEnds::Accept(GrantId id, SubmitCommand command) {
  const State& state = recorder_.state();
  const Demands::Held* held = demands_.FindGrant(id);
  RETURN_IF_ERROR(Found(held != nullptr, "grant", id));
  if (state.CordonOnQueue(held->shared->queue) != nullptr) {
    return Error(Code::kFailedPrecondition, "queue '{}' is cordoned", held->shared->queue);
  }
  const NodeId node = held->grant.node;
  Room room = RoomOf(*held);
  std::vector<Devices> devices;
  for (const stored::Submitted::Entry& entry : command.jobs.entries()) {
    if (command.dry_run || !entry.particulars().array().empty() ||
        !entry.particulars().key().empty()) {
      return Invalid(
          "a job that starts from a grant cannot be an array, have a key, or be a dry run");
    }
    stored::Template shared = command.jobs.templates(static_cast<int>(entry.template_index()));
    RETURN_IF_ERROR(Complete(state, policy_, shared));
    ASSIGN_OR_RETURN(devices.emplace_back(),
                     TakeRoom(*held, *state.nodes.Find(node), shared, room));
  }
  ASSIGN_OR_RETURN(std::vector<Admitted> admitted, Admit(recorder_, policy_, std::move(command)));
  demands_.Release(id);
  for (size_t at = 0; at < admitted.size(); ++at) {
    agents_.Launch(Lease(recorder_, {admitted[at].first, node, devices[at]}));
  }
  return admitted;
}

}  // namespace berth
