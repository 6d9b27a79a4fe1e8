#include "core/workflow/workflow_steps.h"

#include <algorithm>
#include <vector>

#include "base/strings.h"
#include "model/validation/names.h"
#include "model/validation/spec.h"

namespace berth {
namespace {

// The most dependencies that the jobs of one request may have in total.
constexpr size_t kMaxDependencyLinks = 5'000'000;
// How many steps of a cycle the error names.
constexpr size_t kMaxStepsInError = 8;

const v1::JobSpec& SpecAt(const stored::Submitted& jobs, uint32_t position) {
  const stored::Submitted::Entry& entry = jobs.entries(static_cast<int>(position));
  return jobs.templates(static_cast<int>(entry.template_index())).spec();
}

Status ResolveSteps(const StringMap<std::vector<uint32_t>>& names, uint32_t total,
                    v1::JobSpec& spec) {
  google::protobuf::RepeatedPtrField<v1::Dependency> linked;
  for (const v1::Dependency& dependency : spec.dependencies()) {
    if (dependency.has_position() && dependency.position() >= total)
      return Invalid("the request has no job at position {}", dependency.position());
    if (total > 1 && dependency.has_id() && names.contains(dependency.id())) {
      return Invalid("{} could be an id or the name of a step; put a letter into that name",
                     Quoted(dependency.id()));
    }
    if (!dependency.has_step()) {
      *linked.Add() = dependency;
      continue;
    }
    const auto named = names.find(dependency.step());
    if (named == names.end()) {
      std::vector<std::string_view> known;
      for (const auto& [name, positions] : names) known.emplace_back(name);
      std::ranges::sort(known);
      return Invalid("{} is not an id, set:NAME, or the name of a job that is submitted with it{}",
                     Quoted(dependency.step()), Suggestion(dependency.step(), known));
    }
    RETURN_IF_ERROR(
        CheckCount("dependencies; use a job set", linked.size() + named->second.size()));
    for (const uint32_t position : named->second)
      (*linked.Add() = dependency).set_position(position);
  }
  spec.mutable_dependencies()->Swap(&linked);
  return Ok();
}

// For each vertex, the vertices that it waits for. Vertex N is the job at position N. Vertex `total
// + N` stands for that job together with the earlier jobs of its job set.
using Graph = std::vector<std::vector<uint32_t>>;

Graph MakeGraph(const stored::Submitted& jobs) {
  const uint32_t total = jobs.entries_size();
  Graph graph(size_t{2} * total);
  StringMap<uint32_t> latest;
  for (uint32_t at = 0; at < total; ++at) {
    const v1::JobSpec& spec = SpecAt(jobs, at);
    for (const v1::Dependency& dependency : spec.dependencies()) {
      if (dependency.has_position()) graph[at].push_back(dependency.position());
      if (const auto set = latest.find(dependency.job_set()); set != latest.end())
        graph[at].push_back(total + set->second);
    }
    graph[total + at].push_back(at);
    const auto [set, is_new] = latest.try_emplace(spec.job_set(), at);
    if (!is_new) graph[total + at].push_back(total + std::exchange(set->second, at));
  }
  return graph;
}

// The vertices of some cycle, in order. Empty if there is no cycle.
std::vector<uint32_t> FindCycle(Graph graph) {
  enum class Seen : uint8_t { kNever, kOnPath, kDone };
  std::vector<Seen> seen(graph.size());
  std::vector<uint32_t> path;
  for (uint32_t root = 0; root < graph.size(); ++root) {
    for (path.assign(1, root); !path.empty();) {
      std::vector<uint32_t>& edges = graph[path.back()];
      seen[path.back()] = edges.empty() ? Seen::kDone : Seen::kOnPath;
      if (edges.empty()) {
        path.pop_back();
        continue;
      }
      const uint32_t next = edges.back();
      edges.pop_back();
      if (seen[next] == Seen::kOnPath) return {std::ranges::find(path, next), path.end()};
      if (seen[next] == Seen::kNever) path.push_back(next);
    }
  }
  return {};
}

// The members of a gang start together, so each waits for everything that any of them waits for.
// This adds a vertex for each gang to express that.
void JoinGangs(const stored::Submitted& jobs, Graph& graph) {
  StringMap<uint32_t> gangs;
  for (uint32_t at = 0; at < static_cast<uint32_t>(jobs.entries_size()); ++at) {
    const v1::JobSpec& spec = SpecAt(jobs, at);
    if (spec.gang().id().empty()) continue;
    const auto [gang, is_new] =
        gangs.try_emplace(spec.queue() + " " + spec.gang().id(), graph.size());
    if (is_new) graph.emplace_back();
    std::ranges::copy(graph[at], std::back_inserter(graph[gang->second]));
    graph[at].assign(1, gang->second);
  }
}

}  // namespace

Status LinkSteps(stored::Submitted& jobs) {
  if (std::ranges::all_of(jobs.templates(),
                          [](const auto& shared) { return shared.spec().dependencies().empty(); }))
    return Ok();
  const uint32_t total = jobs.entries_size();
  const auto name_of = [&](uint32_t at) -> const std::string& {
    return jobs.entries(static_cast<int>(at)).particulars().name();
  };
  StringMap<std::vector<uint32_t>> names;
  for (uint32_t at = 0; at < total; ++at) names[name_of(at)].push_back(at);

  std::vector<bool> resolved(jobs.templates_size());
  size_t links = 0;
  for (uint32_t at = 0; at < total; ++at) {
    const auto index = static_cast<int>(jobs.entries(static_cast<int>(at)).template_index());
    v1::JobSpec& spec = *jobs.mutable_templates(index)->mutable_spec();
    const Status linked = resolved[index] ? Ok() : ResolveSteps(names, total, spec);
    if (!linked.ok()) return AboutJob(at, Within("after", linked));
    resolved[index] = true;
    links += spec.dependencies_size();
    if (links > kMaxDependencyLinks)
      return Invalid("jobs: they have more than the limit of {} dependencies", kMaxDependencyLinks);
  }

  Graph graph = MakeGraph(jobs);
  JoinGangs(jobs, graph);
  std::vector<uint32_t> cycle = FindCycle(std::move(graph));
  std::erase_if(cycle, [&](uint32_t node) { return node >= total; });
  if (cycle.empty()) return Ok();
  std::string text;
  for (size_t at = 0; at < std::min(cycle.size(), kMaxStepsInError); ++at)
    text += Quoted(name_of(cycle[at])) + " waits for ";
  return Invalid("jobs[{}]: after: there is a cycle: {}{}", cycle[0], text,
                 cycle.size() > kMaxStepsInError ? "more" : Quoted(name_of(cycle[0])));
}

}  // namespace berth
