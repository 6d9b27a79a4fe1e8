#include "api/mesos/monitoring.h"

#include <array>

#include "net/json_dialects.h"

namespace berth::mesos {
namespace {

// These scalars are always reported, even when they are zero.
constexpr std::array<const char*, 4> kUsualScalars = {"cpus", "mem", "disk", "gpus"};

// The members of a JSON object and the items of an array. Their values are already JSON text.
using Members = std::vector<std::pair<std::string, std::string>>;
using Items = std::vector<std::string>;

std::string Object(const Members& members) {
  std::string text = "{";
  for (const auto& [key, value] : members)
    text.append(text.size() > 1 ? "," : "").append(JsonString(key)).append(":").append(value);
  return text + "}";
}

std::string List(const Items& items) { return fmt::format("[{}]", fmt::join(items, ",")); }

std::string Plain(auto value) { return fmt::to_string(value); }

std::string Moment(int64_t micros) { return Plain(Seconds(Duration(micros))); }

void Add(const Bundle::Part& part, Bundle::Part& sum) {
  for (const auto& [name, amount] : part.scalars) sum.scalars[name] += amount;
  sum.ports.Add(part.ports);
}

void Add(const Bundle& bundle, Bundle::Part& sum) {
  for (const auto& [role, part] : bundle.parts) Add(part, sum);
}

std::string Describe(Bundle::Part part) {
  for (const char* name : kUsualScalars) part.scalars.try_emplace(name);
  Members members;
  for (const auto& [name, amount] : part.scalars)
    members.emplace_back(name, Plain(FromThousandths(amount)));
  if (!part.ports.empty())
    members.emplace_back("ports", JsonString("[" + part.ports.ToString() + "]"));
  return Object(members);
}

Bundle::Part PartOf(const stored::MesosTask& task) {
  // The task's thousandths of a MiB were rounded down to bytes. Adding one byte before rounding
  // down again restores the amounts that it asked for.
  Resources resources = Resources::From(task.resources());
  ++resources.memory_bytes;
  if (resources.Amount(kEphemeralStorage) > 0)
    resources.AddNamed(std::string(kEphemeralStorage), 1);
  return {ScalarsOf(resources), Ports(task.ports())};
}

Bundle WholeOf(const Node& node) {
  Bundle whole;
  whole.parts[kAnyRole] = {ScalarsOf(node.capacity()), Ports(node.spec().ports())};
  for (const v1::Reserved& part : node.spec().reserved())
    whole.parts[part.queue()] = {ScalarsOf(Resources::From(part.resources())), Ports(part.ports())};
  return whole;
}

// What is used and offered on each node. Used scalars include jobs that are not Mesos tasks.
struct Usage {
  explicit Usage(const Sight& sight) {
    const State& state = sight.view.state;
    state.nodes.ForEach([&](const Node& node) {
      Resources allocated = node.allocated;
      allocated.Add(node.reserved_allocated);
      used[node.id()].scalars = ScalarsOf(allocated);
    });
    state.ForEachRecord(kTaskRecords, [&](const std::string& bytes) {
      stored::MesosTask& task = tasks.emplace_back();
      BERTH_CHECK(task.ParseFromString(bytes));
      used[task.node_id()].ports.Add(Ports(task.ports()));
    });
    for (const Summary::OfOffer& offer : sight.summary.offers)
      Add(offer.bundle, offered[offer.node]);
  }

  std::deque<stored::MesosTask> tasks;
  std::map<NodeId, Bundle::Part> used;
  std::map<NodeId, Bundle::Part> offered;
};

bool IsActive(const View& view, const Node& node) {
  return view.presence.IsReady(node.id()) && view.state.CordonOn(*node.described) == nullptr;
}

std::string DescribeNode(const View& view, const Node& node, Usage& usage) {
  const Bundle whole = WholeOf(node);
  Bundle::Part total;
  Add(whole, total);
  Members reserved;
  for (const auto& [role, part] : whole.parts) {
    if (role != kAnyRole) reserved.emplace_back(role, Describe(part));
  }
  Members attributes;
  for (const wire::Attribute& one : AttributesOf(node.spec()))
    attributes.emplace_back(one.name(), one.has_scalar() ? Plain(one.scalar().value())
                                                         : JsonString(one.text().value()));
  return Object({{"id", JsonString(AgentIdOf(node.id()))},
                 {"pid", JsonString(fmt::format("slave({})@{}:0", node.id(), node.spec().name()))},
                 {"hostname", JsonString(node.spec().name())},
                 {"version", JsonString(kMesosVersion)},
                 {"active", Plain(IsActive(view, node))},
                 {"attributes", Object(attributes)},
                 {"resources", Describe(total)},
                 {"used_resources", Describe(usage.used[node.id()])},
                 {"offered_resources", Describe(usage.offered[node.id()])},
                 {"reserved_resources", Object(reserved)},
                 {"unreserved_resources", Describe(whole.parts.at(kAnyRole))}});
}

std::string DescribeTask(const stored::MesosTask& task) {
  return Object(
      {{"id", JsonString(task.id())},
       {"name", JsonString(task.name())},
       {"framework_id", JsonString(task.framework_id())},
       {"executor_id", JsonString("")},
       {"slave_id", JsonString(AgentIdOf(task.node_id()))},
       {"role", JsonString(task.role())},
       {"state", JsonString(wire::TaskState_Name(static_cast<wire::TaskState>(task.state())))},
       {"resources", Describe(PartOf(task))},
       {"statuses", List({})},
       {"berth_job", Plain(task.job())}});
}

struct Holdings {
  Items tasks;
  Items offers;
  Bundle::Part used;
  Bundle::Part offered;
};

std::string DescribeFramework(const Summary::OfFramework& framework,
                              std::map<std::string, Holdings>& all) {
  wire::FrameworkInfo info;
  BERTH_CHECK(info.ParseFromString(framework.record.info()));
  const Holdings& own = all[info.id().value()];
  Items roles;
  for (const std::string& role : info.roles()) roles.push_back(JsonString(role));
  Items capabilities;
  for (const Capability& one : info.capabilities())
    capabilities.push_back(JsonString(Capability::Type_Name(one.type())));
  Items completed;
  for (const auto& task : framework.completed) completed.push_back(DescribeTask(*task));
  const bool has_roles =
      std::ranges::count(info.capabilities(), Capability::MULTI_ROLE, &Capability::type) > 0;
  return Object({{"id", JsonString(info.id().value())},
                 {"name", JsonString(info.name())},
                 {"user", JsonString(info.user())},
                 {"hostname", JsonString(info.hostname())},
                 {"webui_url", JsonString(info.webui_url())},
                 {has_roles ? "roles" : "role", has_roles ? List(roles) : JsonString(info.role())},
                 {"capabilities", List(capabilities)},
                 {"failover_timeout", Plain(std::min(info.failover_timeout(), 1e18))},
                 {"checkpoint", Plain(info.checkpoint())},
                 {"active", Plain(framework.connected)},
                 {"connected", Plain(framework.connected)},
                 {"registered_time", Moment(framework.record.subscribe_time_us())},
                 {"unregistered_time", Moment(framework.record.remove_time_us())},
                 {"used_resources", Describe(own.used)},
                 {"offered_resources", Describe(own.offered)},
                 {"tasks", List(own.tasks)},
                 {"completed_tasks", List(completed)},
                 {"offers", List(own.offers)},
                 {"executors", List({})}});
}

}  // namespace

std::string StatePage(const Sight& sight) {
  Usage usage(sight);
  std::map<std::string, Holdings> holdings;
  for (const stored::MesosTask& task : usage.tasks) {
    Holdings& own = holdings[task.framework_id()];
    own.tasks.push_back(DescribeTask(task));
    if (!IsTerminal(static_cast<wire::TaskState>(task.state()))) Add(PartOf(task), own.used);
  }
  for (const Summary::OfOffer& offer : sight.summary.offers) {
    Bundle::Part size;
    Add(offer.bundle, size);
    Holdings& own = holdings[offer.framework_id];
    Add(size, own.offered);
    own.offers.push_back(Object({{"id", JsonString(offer.id)},
                                 {"framework_id", JsonString(offer.framework_id)},
                                 {"slave_id", JsonString(AgentIdOf(offer.node))},
                                 {"resources", Describe(size)}}));
  }
  Items frameworks;
  Items removed;
  for (const Summary::OfFramework& one : sight.summary.frameworks)
    (one.record.remove_time_us() == 0 ? frameworks : removed)
        .push_back(DescribeFramework(one, holdings));
  Items nodes;
  size_t active = 0;
  sight.view.state.nodes.ForEach([&](const Node& node) {
    if (sight.view.presence.Of(node.id()).lost) return;
    nodes.push_back(DescribeNode(sight.view, node, usage));
    active += IsActive(sight.view, node) ? 1 : 0;
  });
  const wire::MasterInfo master = DescribeMaster(sight.address);
  return Object({{"version", JsonString(kMesosVersion)},
                 {"id", JsonString(master.id())},
                 {"pid", JsonString(master.pid())},
                 {"hostname", JsonString(master.hostname())},
                 {"leader", JsonString(master.pid())},
                 {"leader_info", ToMesosJson(master)},
                 {"start_time", Moment(Micros(sight.started))},
                 {"elected_time", Moment(Micros(sight.started))},
                 {"activated_slaves", Plain(active)},
                 {"deactivated_slaves", Plain(nodes.size() - active)},
                 {"flags", Object({})},
                 {"slaves", List(nodes)},
                 {"frameworks", List(frameworks)},
                 {"completed_frameworks", List(removed)}});
}

std::string SnapshotPage(const Sight& sight) {
  std::map<std::string, double> values = {
      {"elected", 1},
      {"uptime_secs", Seconds(sight.now - sight.started)},
      {"outstanding_offers", static_cast<double>(sight.summary.offers.size())}};
  // Adds 1 to the metric `yes` or `no`. With nullopt it only makes sure that both exist.
  const auto count = [&](const std::string& kind, const char* yes, const char* no,
                         std::optional<bool> holds) {
    values[kind + yes] += holds == true ? 1 : 0;
    values[kind + no] += holds == false ? 1 : 0;
  };
  for (const char* kind : {"frameworks_", "slaves_"}) {
    count(kind, "active", "inactive", std::nullopt);
    count(kind, "connected", "disconnected", std::nullopt);
  }
  for (const Summary::OfFramework& one : sight.summary.frameworks) {
    if (one.record.remove_time_us() != 0) continue;
    count("frameworks_", "active", "inactive", one.connected);
    count("frameworks_", "connected", "disconnected", one.connected);
  }

  Usage usage(sight);
  Bundle::Part total;
  Bundle::Part used;
  double& unreachable = values["slaves_unreachable"];
  sight.view.state.nodes.ForEach([&](const Node& node) {
    if (sight.view.presence.Of(node.id()).lost) {
      ++unreachable;
      return;
    }
    count("slaves_", "active", "inactive", IsActive(sight.view, node));
    count("slaves_", "connected", "disconnected", sight.view.presence.IsConnected(node.id()));
    Add(WholeOf(node), total);
    Add(Bundle::Part{usage.used[node.id()].scalars}, used);
  });
  for (const std::string name : kUsualScalars) {
    const double all = values[name + "_total"] = FromThousandths(total.scalars[name]);
    const double in_use = values[name + "_used"] = FromThousandths(used.scalars[name]);
    values[name + "_percent"] = all > 0 ? in_use / all : 0;
  }

  const auto tasks = [&](int state) -> double& {
    return values["tasks_" + Lower(wire::TaskState_Name(static_cast<wire::TaskState>(state))
                                       .substr(std::strlen("TASK_")))];
  };
  for (int state = wire::TaskState_MIN; state < wire::TASK_UNKNOWN; ++state) tasks(state) = 0;
  for (const auto& [state, ended] : sight.summary.ended) tasks(state) = static_cast<double>(ended);
  for (const stored::MesosTask& task : usage.tasks) {
    if (!IsTerminal(static_cast<wire::TaskState>(task.state()))) ++tasks(task.state());
  }

  Members members;
  for (const auto& [name, value] : values) members.emplace_back("master/" + name, Plain(value));
  return Object(members);
}

}  // namespace berth::mesos
