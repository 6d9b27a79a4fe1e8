#include "core/retries.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/quantity.h"
#include "model/spec.h"
#include "scheduler/admission.h"

namespace berth {
namespace {

using Rule = v1::RetryPolicy::Rule;

std::optional<v1::RetryPolicy> PolicyFor(const State& state, const Policy& policy,
                                         const v1::JobSpec& spec, const v1::RunEnd& end) {
  const bool lost = end.cause() == v1::CAUSE_LOST;
  if (end.node_fault() || (lost && (spec.no_requeue() || !spec.loss_is_failure())))
    return std::nullopt;
  v1::RetryPolicy found;
  if (spec.has_retries()) {
    if (spec.retries() == 0 || lost) return std::nullopt;
    found.set_most_retries(spec.retries());
    found.set_retry_by_default(true);
    return found;
  }
  const auto& named = state.queues.Find(spec.queue())->settings->retry_policies();
  const auto* stored =
      state.retry_policies.Find(named.empty() ? policy.default_retry_policy : named[0]);
  if (stored == nullptr || spec.has_gang()) return std::nullopt;
  found = **stored;
  found.set_most_retries(std::min<uint32_t>(found.most_retries(), policy.max_retries));
  return found;
}

Rule RuleFor(const v1::RetryPolicy& retry_policy, const v1::RunEnd& end) {
  for (const Rule& rule : retry_policy.rules()) {
    if (rule.category() == end.category() &&
        (rule.subcategory().empty() || rule.subcategory() == end.subcategory()))
      return rule;
  }
  Rule otherwise;
  otherwise.set_retry(retry_policy.retry_by_default());
  return otherwise;
}

// Returns what it has changed, in words.
std::string Amend(const Rule& rule, const v1::Run& run, v1::JobSpec& spec) {
  std::string changes;
  if (rule.memory_step_bytes() > 0 || rule.memory_factor() > 0) {
    const double grown = std::ceil(static_cast<double>(run.reserved_memory_bytes()) *
                                   std::max(rule.memory_factor(), 1.0));
    const int64_t bytes =
        std::min(static_cast<int64_t>(grown) + rule.memory_step_bytes(), limits::kQuantity);
    spec.mutable_resources()->set_memory_bytes(bytes);
    changes += fmt::format(" with {} of memory", FormatBytes(bytes));
  }
  if (rule.avoid_node()) {
    spec.mutable_constraints()->add_avoided_nodes(run.node());
    changes += " away from " + run.node();
  }
  return changes;
}

std::optional<std::string> Obstacle(const State& state, const Policy& policy,
                                    stored::Template shared) {
  const std::string queue = shared.spec().queue();
  if (const Status allowed = ApplyQueue(*state.queues.Find(queue)->settings, shared);
      !allowed.ok()) {
    return std::string(MessageOf(allowed));
  }
  return Admission(state, policy)
      .Refusal(queue, Shape::Of(std::make_shared<const Requirements>(Requirements::Of(shared))));
}

}  // namespace

RetryVerdict JudgeRetry(const State& state, const Policy& policy, const Job& job,
                        const v1::RunEnd& end) {
  stored::Template shared = job.shared().Parse();
  const std::optional<v1::RetryPolicy> retry_policy = PolicyFor(state, policy, shared.spec(), end);
  if (!retry_policy) return {};
  const Rule rule = RuleFor(*retry_policy, end);
  if (!rule.retry())
    return {.note = fmt::format("the policy '{}' does not retry this", retry_policy->name())};
  const int64_t used = std::ranges::count_if(
      job.progress().runs(), [](const v1::Run& run) { return run.end().retried(); });
  const uint32_t most = retry_policy->most_retries();
  if (used >= most) return {.note = fmt::format("no retry is left of {}", most)};

  const std::string changes = Amend(rule, *job.LiveRun(), *shared.mutable_spec());
  RetryVerdict verdict{.granted = true,
                       .note = fmt::format("retry {} of {}{}", used + 1, most, changes)};
  if (changes.empty()) return verdict;
  if (const auto obstacle = Obstacle(state, policy, shared)) {
    return {.note = fmt::format("a retry{} could never start: {}", changes, *obstacle)};
  }
  verdict.amended = std::move(shared);
  return verdict;
}

std::optional<stored::Template> AwayFromItsNode(const State& state, const Policy& policy,
                                                const Job& job) {
  stored::Template shared = job.shared().Parse();
  shared.mutable_spec()->mutable_constraints()->add_avoided_nodes(job.LiveRun()->node());
  const auto needs = std::make_shared<const Requirements>(Requirements::Of(shared));
  Shape shape = Shape::Of(needs);
  if (job.shared().gang != nullptr) {
    shape = Shape::Of(*job.shared().gang);
    state.ForEachMember(*state.gangs.Find(job.GangKey()), [&](const Job& member) {
      shape.Add(member.id() == job.id() ? needs : member.shared().needs, member.count);
    });
  }
  if (shape.parts.size() > limits::kKindsPerGang ||
      Admission(state, policy).Refusal(job.shared().queue, shape))
    return std::nullopt;
  return shared;
}

Status StoreRetryPolicy(Recorder& recorder, const v1::RetryPolicy& retry_policy,
                        const std::string& author) {
  RETURN_IF_ERROR(ValidateRetryPolicy(retry_policy));
  recorder.Control(author, [&](stored::ControlEvent& event) {
    *event.mutable_retry_policy_set() = retry_policy;
  });
  return Ok();
}

void RemoveRetryPolicy(Recorder& recorder, const std::string& name, const std::string& author) {
  if (recorder.state().retry_policies.Find(name) == nullptr) return;
  const auto queues = recorder.state().queues;  // Changes below.
  queues.ForEach([&](const Queue& queue) {
    if (std::ranges::count(queue.settings->retry_policies(), name) == 0) return;
    recorder.Control(author, [&](stored::ControlEvent& event) {
      auto& named = *(*event.mutable_queue_set() = *queue.settings).mutable_retry_policies();
      named.erase(std::remove(named.begin(), named.end(), name), named.end());
    });
  });
  recorder.Control(author,
                   [&](stored::ControlEvent& event) { event.set_retry_policy_deleted(name); });
}

}  // namespace berth
