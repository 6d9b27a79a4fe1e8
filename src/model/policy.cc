#include "model/policy.h"

#include <algorithm>

#include "base/strings.h"

namespace berth {

Status Policy::CheckClass(const std::string& name) const {
  if (classes.contains(name)) return Ok();
  std::vector<std::string_view> names;
  names.reserve(classes.size());
  for (const auto& [known, settings] : classes) names.emplace_back(known);
  return Invalid("there is no priority class {}; the server has {}", Quoted(name),
                 fmt::format("{}", fmt::join(names, ", ")));
}

bool Policy::IsAboveDefault(const std::string& name) const {
  const auto found = classes.find(name);
  return found != classes.end() &&
         found->second.urgency > classes.at(std::string(kDefaultClass)).urgency;
}

Status Policy::Apply(stored::Template& shared) const {
  v1::JobSpec& spec = *shared.mutable_spec();
  if (spec.priority_class().empty()) {
    spec.set_priority_class(std::string(kDefaultClass));
    shared.add_defaulted("class");
  }
  RETURN_IF_ERROR(Within("class", CheckClass(spec.priority_class())));
  const PriorityClass& settings = classes.at(spec.priority_class());
  // The default can be above the ceiling too.
  spec.set_grace_ms(std::min(spec.grace_ms(), Millis(max_grace)));
  shared.set_urgency(settings.urgency);
  shared.set_is_guest(IsGuest(shared.owner()));
  shared.set_preemptible(settings.preemptible || spec.preemptible());
  for (const auto& entry : Resources::From(spec.resources()).named) {
    const auto has_it = [&](const auto& pool) { return pool.second.Amount(entry.first) > 0; };
    if (std::ranges::any_of(floating, has_it)) shared.add_floating(entry.first);
  }
  return Ok();
}

Resources Policy::FloatingIn(const std::string& pool) const {
  const auto found = floating.find(pool);
  return found == floating.end() ? Resources() : found->second;
}

int64_t PartOf(double fraction, int64_t amount) {
  return static_cast<int64_t>(fraction * static_cast<double>(amount) * (1 + 1e-14));
}

}  // namespace berth
