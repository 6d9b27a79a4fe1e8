#include "scheduler/admission.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "model/names.h"
#include "model/queue_rules.h"
#include "scheduler/room.h"

namespace berth {
namespace {

// "; the GPU models are A100, T4", if the work names a model.
std::string ListGpuModels(const State& state, const v1::Constraints& constraints) {
  bool names_one = constraints.node_selector().contains(std::string(kGpuModelLabel));
  for (const v1::NodeTerm& term : constraints.affinity())
    names_one =
        names_one || std::ranges::count(term.rules(), kGpuModelLabel, &v1::LabelRule::key) > 0;
  if (!names_one) return "";
  std::set<std::string_view> models;
  state.nodes.ForEach([&](const Node& node) {
    if (const auto model = LabelOf(node.spec(), kGpuModelLabel)) models.insert(*model);
  });
  if (models.empty()) return "; no node names a GPU model";
  return fmt::format("; the GPU models are {}", fmt::join(models, ", "));
}

std::string ExplainNoAdmission(const State& state, const Requirements& needs) {
  std::map<std::string, int64_t> causes;
  state.nodes.ForEach([&](const Node& node) { ++causes[ExplainRefusal(node.spec(), needs)]; });
  const std::string& pool = needs.constraints.pool();
  if (!pool.empty() && state.pools.Find(pool) == nullptr) {
    return fmt::format("no executor serves pool '{}'; an agent joins it with --pool {}", pool,
                       pool);
  }
  if (causes.size() == 1 && causes.contains(std::string(kNoImages))) {
    return "it names an image, and no node runs images; start an agent with --images container or "
           "--kubernetes, or with --images ignore to run the command on its host";
  }
  std::vector<std::string> parts;
  parts.reserve(causes.size());
  for (const auto& [cause, nodes] : causes)
    parts.push_back(fmt::format("{} on {}", cause, Plural(nodes, "node")));
  return fmt::format("{}{}", fmt::join(parts, "; "), ListGpuModels(state, needs.constraints));
}

// Nothing if some node could hold one such member.
std::optional<std::string> ExplainNoMember(const State& state, const Requirements& needs) {
  bool fits = false;
  bool any_reserved = false;
  size_t admitting = 0;
  Resources largest;
  state.nodes.Scan(0, [&](const Node& node) {
    if (!Admits(node.spec(), needs)) return true;
    ++admitting;
    largest.RaiseTo(node.described->whole_capacity);
    any_reserved = any_reserved || !node.spec().reserved().empty();
    fits = !needs.Shortage(node.described->whole_capacity, Resources());
    return !fits;
  });
  if (fits) return std::nullopt;
  if (admitting == 0) return ExplainNoAdmission(state, needs);

  const std::string_view which = admitting < state.nodes.size() ? " that takes it" : "";
  std::vector<std::string> causes;
  needs.resources.ForEach([&](std::string_view name, int64_t amount) {
    const int64_t most = largest.Amount(name);
    if (amount <= most) return;
    causes.push_back(fmt::format(
        "it needs {}, and {}", FormatAmount(name, amount),
        most == 0 ? fmt::format("no node{} has any", which)
                  : fmt::format("the largest node{} has {}", which, FormatAmount(name, most))));
  });
  if (causes.empty()) return "no one node has all of " + FormatResources(needs.resources);
  return fmt::format("{}{}", fmt::join(causes, "; "),
                     any_reserved ? ", apart from what is reserved for Mesos roles" : "");
}

}  // namespace

bool EmptyNodes::Add(const Node::Description& node) {
  const v1::NodeSpec& spec = node.record.spec();
  const auto value = shape_.uniform_label.empty() ? "" : LabelOf(spec, shape_.uniform_label);
  if (!value || (shape_.parts.size() > 1 && !seen_.insert(node.record.id()).second)) return false;

  if (shape_.members == 1) {
    return !shape_.lead().Shortage(node.whole_capacity, Resources()) && Admits(spec, shape_.lead());
  }

  const Room room = Room::Of(node.whole_capacity, node.whole_slots);
  std::vector<int64_t> counts;
  counts.reserve(shape_.parts.size());
  for (const auto& [needs, count] : shape_.parts) {
    const int64_t fitting = room.Count({needs->resources, needs->MemoryOn(node.whole_capacity)});
    const bool takes = fitting > 0 && Admits(spec, *needs);
    counts.push_back(takes ? std::min(fitting, shape_.spread ? 1 : count) : 0);
  }
  if (std::ranges::max(counts) == 0) return false;
  Domain& domain = domains_[std::string(*value)];
  domain.members.resize(counts.size());
  std::vector<int64_t> alone;
  std::vector<int64_t>& counted = spec.machine().empty() ? alone : machines_[spec.machine()];
  counted.resize(counts.size());
  ++domain.nodes;
  domain.capacity.Add(node.whole_capacity);
  bool enough =
      shape_.total.FitsIn(domain.capacity) && (!shape_.spread || domain.nodes >= shape_.members);
  for (size_t part = 0; part < counts.size(); ++part) {
    domain.members[part] += std::max<int64_t>(counts[part] - counted[part], 0);
    counted[part] = std::max(counted[part], counts[part]);
    enough = enough && domain.members[part] >= shape_.parts[part].count;
  }
  most_ = std::max(most_, domain.members.front());
  return enough;
}

std::string DescribeLimit(const std::string& queue, const std::string& pool,
                          const std::string& resource, const std::string& priority_class,
                          int64_t amount) {
  if (queue.empty()) return fmt::format("pool '{}' has {}", pool, FormatAmount(resource, amount));
  return fmt::format("queue '{}' may hold {}{}{}", queue, FormatAmount(resource, amount),
                     priority_class.empty() ? "" : " for class " + priority_class,
                     pool == kDefaultPool ? "" : " in pool '" + pool + "'");
}

std::optional<std::string> Admission::OverLimit(const std::string& queue, const Shape& shape,
                                                const Resources& size,
                                                const std::string& pool) const {
  const Resources floating = policy_.FloatingIn(pool);
  const auto refuse = [&](std::string_view name, const std::string& limit) {
    return fmt::format("it needs {}, and {}",
                       FormatAmount(name, size.Amount(name) + shape.floating.Amount(name)), limit);
  };
  for (const auto& [name, amount] : shape.floating.named) {
    if (amount > floating.Amount(name)) {
      return refuse(name, DescribeLimit("", pool, name, "", floating.Amount(name)));
    }
  }
  const Resources* capacity = state_.pools.Find(pool);
  for (std::string name = queue; !name.empty(); name = std::string(ParentQueue(name))) {
    const v1::Queue& settings = *state_.queues.Find(name)->settings;
    for (const v1::Limit& limit : settings.limits()) {
      const std::string& resource = limit.resource();
      if (!HoldsIn(settings, limit, pool) ||
          (!limit.priority_class().empty() && limit.priority_class() != shape.lead().class_name) ||
          (limit.has_fraction() && capacity == nullptr)) {
        continue;
      }
      const int64_t most =
          limit.has_fraction()
              ? PartOf(limit.fraction(), capacity->Amount(resource) + floating.Amount(resource))
              : limit.amount();
      if (size.Amount(resource) + shape.floating.Amount(resource) > most) {
        return refuse(resource, DescribeLimit(name, pool, resource, limit.priority_class(), most));
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> Admission::Refusal(const std::string& queue, const Shape& shape) {
  std::optional<std::string> over_limit;
  if (state_.nodes.empty()) {
    const std::string& named = shape.lead().constraints.pool();
    over_limit =
        OverLimit(queue, shape, shape.total, named.empty() ? std::string(kDefaultPool) : named);
    for (const auto& [pool, floating] : policy_.floating) {
      if (named.empty() && over_limit && !shape.floating.named.empty() &&
          !OverLimit(queue, shape, shape.total, pool))
        return std::nullopt;
    }
    return over_limit;
  }

  std::map<std::string_view, EmptyNodes> pools;
  bool fits = false;
  const auto visit = [&](const Node& node) {
    const std::string& pool = node.described->pool;
    if (!pools.try_emplace(pool, shape).first->second.Add(*node.described)) return true;
    // Members that name no memory take the node's default, and that counts against a limit.
    Resources size;
    for (const auto& [needs, count] : shape.parts) size.Add(needs->On(node.capacity()), count);
    over_limit = OverLimit(queue, shape, size, pool);
    fits = !over_limit;
    if (fits) last_fit_ = node.id();
    return !fits;
  };
  const NodeId start = last_fit_;
  state_.nodes.Scan(start, visit);
  if (!fits)
    state_.nodes.Scan(0, [&](const Node& node) { return node.id() < start && visit(node); });
  if (fits || over_limit) return over_limit;
  return ExplainNoNode(shape);
}

std::string Admission::FirstPool(const Shape& shape) const {
  if (const std::string& named = shape.lead().constraints.pool(); !named.empty()) return named;
  std::optional<std::string_view> first;
  std::map<std::string_view, EmptyNodes> pools;
  state_.nodes.Scan(0, [&](const Node& node) {
    const std::string_view pool = node.described->pool;
    if ((!first || pool < *first) &&
        pools.try_emplace(pool, shape).first->second.Add(*node.described))
      first = pool;
    return !first || state_.pools.size() > 1;
  });
  return std::string(first.value_or(kDefaultPool));
}

std::string Admission::ExplainNoNode(const Shape& shape) const {
  for (const Shape::Part& part : shape.parts) {
    if (const auto cause = ExplainNoMember(state_, *part.needs)) return *cause;
  }
  std::map<std::string_view, EmptyNodes> pools;
  int64_t most = 0;
  state_.nodes.ForEach([&](const Node& node) {
    EmptyNodes& nodes = pools.try_emplace(node.described->pool, shape).first->second;
    nodes.Add(*node.described);
    most = std::max(most, nodes.most());
  });
  if (most == 0)
    return fmt::format("no node that could hold a member has the label {}", shape.uniform_label);
  const std::string nodes = shape.uniform_label.empty()
                                ? "the nodes of one pool"
                                : "the nodes with one value of " + shape.uniform_label;
  return fmt::format(
      "its gang has {}{}, and {} hold {}", Plural(shape.members, "member"),
      shape.spread ? " that must spread" : "", nodes,
      most < shape.parts.front().count ? fmt::format("at most {} of them", most) : "fewer");
}

}  // namespace berth
