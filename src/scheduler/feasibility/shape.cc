#include "scheduler/feasibility/shape.h"

#include <algorithm>
#include <tuple>

namespace berth {
namespace {

// The members with least choice are placed first: those that select nodes, then the large ones.
bool IsHarderToPlace(const Requirements& a, const Requirements& b) {
  const auto order = [](const Requirements& needs) {
    const Resources& size = needs.resources;
    const size_t conditions = needs.constraints().node_selector().size() +
                              (needs.constraints().affinity().empty() ? 0 : 1) + size.named.size();
    return std::tuple(size.gpu_millis, conditions, size.cpu_millis, size.memory_bytes,
                      std::string_view(needs.key));
  };
  return order(a) > order(b);
}

size_t PlaceOf(const Shape& shape, const Requirements& needs) {
  const auto needs_of = [](const Shape::Part& part) -> const Requirements& { return *part.needs; };
  return std::ranges::lower_bound(shape.parts, needs, IsHarderToPlace, needs_of) -
         shape.parts.begin();
}

}  // namespace

Topology Topology::Of(const v1::Gang& gang) {
  return {.label = gang.uniform_label(),
          .max_per_node = gang.spread() ? 1 : kUnlimited,
          .preferred = {gang.preferred_labels().begin(), gang.preferred_labels().end()}};
}

Shape Shape::Of(const std::shared_ptr<const Requirements>& needs) {
  Shape shape;
  shape.Add(needs, 1);
  return shape;
}

Shape Shape::Of(const v1::Gang& gang) {
  auto settings = std::make_shared<v1::Gang>(gang);
  settings->clear_id();  // Gangs of different users can have one shape.
  return {.topology = Topology::Of(gang), .gang = std::move(settings)};
}

Shape Shape::Of(const State& state, const Gang& gang) {
  Shape shape = Of(*gang.member_template->gang);
  state.ForEachMember(gang, [&](const Job& job) { shape.Add(job.shared().needs, job.count); });
  return shape;
}

void Shape::Add(const std::shared_ptr<const Requirements>& needs, int64_t count) {
  const bool timed = needs->time_limit > Duration() && (members == 0 || time_limit > Duration());
  time_limit = timed ? std::max(time_limit, needs->time_limit) : Duration();
  members += count;
  if (needs->exclusive && gang != nullptr && !gang->spread()) {
    // Each member needs a node of its own, and reasons should say so.
    auto spread = std::make_shared<v1::Gang>(*gang);
    spread->set_spread(true);
    topology = Topology::Of(*spread);
    gang = std::move(spread);
  }
  total.Add(needs->resources, count);
  floating.Add(needs->floating, count);
  auto* const part = parts.begin() + PlaceOf(*this, *needs);
  if (part != parts.end() && part->needs->key == needs->key) {
    part->count += count;
  } else {
    parts.insert(part, {needs, count});
  }
}

Resources Shape::SizeOn(const Resources& capacity) const {
  Resources size;
  for (const auto& [needs, count] : parts) size.Add(needs->On(capacity), count);
  return size;
}

std::string Shape::Key() const {
  if (IsPlainJob()) return lead().key;
  // The key of a single job starts with a digit, so the two kinds cannot collide.
  std::string key =
      fmt::format("gang {} {} {}", topology.max_per_node, topology.label.size(), topology.label);
  if (!topology.preferred.empty())
    key += fmt::format(" prefers {} {}", topology.insists, fmt::join(topology.preferred, ","));
  for (const Part& part : parts) {
    key += fmt::format(" {} {} {}", part.count, part.needs->key.size(), part.needs->key);
  }
  return key;
}

std::vector<JobId> MembersInOrder(const State& state, const Gang& gang, const Shape& shape) {
  std::vector<int64_t> next = {0};
  for (const Shape::Part& part : shape.parts) next.push_back(next.back() + part.count);
  std::vector<JobId> members(shape.members);
  state.ForEachMember(gang, [&](const Job& job) {
    int64_t& at = next[PlaceOf(shape, *job.shared().needs)];
    for (uint32_t member = 0; member < job.count; ++member) members[at++] = job.range().At(member);
  });
  return members;
}

}  // namespace berth
