#include "api/yarn/resource_manager/queues.h"

#include "base/strings.h"
#include "core/admin/queues.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

namespace berth::yarn {
namespace {

Resources AllocatedWithin(const State& state, const std::string& top) {
  Resources allocated;
  state.queues.Scan(top, [&](const Queue& queue) {
    if (IsWithinQueue(queue.name(), top)) allocated.Add(queue.allocated);
    return queue.name().starts_with(top);
  });
  return allocated;
}

}  // namespace

bool IsOpenToYarn(const Settings& settings, std::string_view queue) {
  return std::ranges::any_of(settings.queues,
                             [&](const std::string& open) { return IsWithinQueue(queue, open); });
}

std::string YarnNameOf(std::string_view queue) {
  std::string name(queue);
  std::ranges::replace(name, '/', '.');
  return name;
}

Result<std::string> ResolveQueue(const Context& context, const std::string& name) {
  const std::string wanted = name.empty() ? std::string(kDefaultQueue) : YarnNameOf(name);
  std::vector<std::string> by_path;
  std::vector<std::string> by_end;
  context.state().queues.ForEach([&](const Queue& queue) {
    if (queue.settings->closed() || !IsOpenToYarn(context.settings, queue.name())) return;
    const std::string path = "root." + YarnNameOf(queue.name());
    if (path == wanted || path == "root." + wanted) by_path.push_back(queue.name());
    if (queue.name().ends_with("/" + wanted)) by_end.push_back(queue.name());
  });
  if (std::ranges::count(by_path, name) > 0) return name;
  const std::vector<std::string>& matches = by_path.empty() ? by_end : by_path;
  if (matches.size() == 1) return matches[0];
  if (!matches.empty())
    return Invalid("the queue {} could be {} or {}", Quoted(name), matches[0], matches[1]);
  return Error(Code::kNotFound,
               "no queue {} is open to YARN; the server's --yarn-queue opens these, once they "
               "exist, and those below them: {}",
               Quoted(name), fmt::join(context.settings.queues, ", "));
}

namespace {

void LowerToLimits(const LimitList& all, const Resources& pool, const Resources& used,
                   Resources& available) {
  for (const v1::Limit& limit : all) {
    const std::string& resource = limit.resource();
    if ((resource != kCpu && resource != kMemory) || !LimitAppliesIn(all, limit, kDefaultPool) ||
        (!limit.priority_class().empty() && limit.priority_class() != kDefaultClass))
      continue;
    const int64_t most =
        limit.has_amount() ? limit.amount() : PartOf(limit.fraction(), pool.Amount(resource));
    int64_t& amount = resource == kCpu ? available.cpu_millis : available.memory_bytes;
    amount = std::min(amount, most - used.Amount(resource));
  }
}

}  // namespace

Resources WithinLimits(const State& state, std::string_view queue, Resources available,
                       bool less_what_is_used) {
  const Resources* pool = state.pools.Find(std::string(kDefaultPool));
  for (; !queue.empty() && pool != nullptr && pool->cpu_millis > 0; queue = ParentQueue(queue)) {
    const Queue* level = state.queues.Find(std::string(queue));
    if (level == nullptr || level->settings->limits().empty()) continue;
    const Resources used = less_what_is_used ? AllocatedWithin(state, level->name()) : Resources();
    LowerToLimits(level->settings->limits(), *pool, used, available);
  }
  return available;
}

Resources WithinUserLimits(const State& state, std::string_view queue, Resources available) {
  const Resources* pool = state.pools.Find(std::string(kDefaultPool));
  for (; !queue.empty() && pool != nullptr && pool->cpu_millis > 0; queue = ParentQueue(queue)) {
    if (const Queue* level = state.queues.Find(std::string(queue)))
      LowerToLimits(level->settings->user_limits(), *pool, {}, available);
  }
  return available;
}

}  // namespace berth::yarn
