#include "daemon/policy_flags.h"

#include "base/quantity.h"
#include "base/strings.h"
#include "jobfile/job_options.h"
#include "model/jobs/requirements.h"
#include "model/jobs/topology.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

namespace berth {
namespace {

Status SetClass(Policy& policy, std::string_view text) {
  const auto [name, rest] = SplitOnce(text, '=');
  const auto [urgency, word] = SplitOnce(rest.value_or(""), ':');
  if (!rest || word.value_or("preemptible") != "preemptible") {
    return Invalid("{} is not of the form NAME=URGENCY or NAME=URGENCY:preemptible", Quoted(text));
  }
  RETURN_IF_ERROR(ValidateIdentifier(name));
  ASSIGN_OR_RETURN(const int64_t number, ParseIntegerBetween(urgency, INT32_MIN, INT32_MAX));
  policy.classes[std::string(name)] = {static_cast<int32_t>(number), word.has_value()};
  return Ok();
}

Status SetFloating(Policy& policy, std::string_view text) {
  const auto [resource, pool] = SplitOnce(text, '@');
  if (pool) RETURN_IF_ERROR(ValidateIdentifier(*pool));
  v1::Resources parsed;
  RETURN_IF_ERROR(ParseNamedResource(resource, parsed));
  const auto& [name, amount] = *parsed.named().begin();
  if (amount == 0) return Invalid("it must be more than 0");
  Resources& floating = policy.floating[std::string(pool.value_or(kDefaultPool))];
  floating.AddNamed(name, amount - floating.Amount(name));
  return Ok();
}

Result<double> ParseFraction(std::string_view text) {
  const auto fraction = ParseDouble(text);
  if (fraction && *fraction >= 0) return *fraction;
  return Invalid("{} is not a number from 0 up, such as 1 or 1.5", Quoted(text));
}

Result<Duration> ParsePatience(std::string_view text) {
  ASSIGN_OR_RETURN(const Duration patience, ParseDuration(text));
  if (patience < std::chrono::seconds(1)) return Invalid("it must be at least 1s");
  return patience;
}

Result<Duration> ParseHalfLife(std::string_view text) {
  ASSIGN_OR_RETURN(const Duration half_life, ParseDuration(text));
  if (half_life != Duration() && half_life < std::chrono::seconds(1))
    return Invalid("it must be at least 1s, or 0 to leave past use out");
  return std::chrono::floor<std::chrono::milliseconds>(half_life);
}

}  // namespace

Options PolicyOptions(Policy& policy) {
  return {{"priority-class", "NAME=N[:preemptible]",
           "Adds or changes a class. Built in: background=0:preemptible, default=1000, "
           "urgent=2000, and Armada's three. Can be repeated.",
           [&](auto text) { return SetClass(policy, text); }, "", true},
          {"floating", "NAME=N[@POOL]",
           "A resource of a pool that is on no node, such as licences. Can be repeated.",
           [&](auto text) { return SetFloating(policy, text); }, "", true},
          {"protected-fraction", "F",
           "So much of its fair share is safe from preemption for fairness. Default: 1.",
           Store(policy.protected_fraction, ParseFraction)},
          {"min-run-time", "TIME",
           "A run is safe from preemption for so long, and twice as long after each preemption. "
           "Default: 30s.",
           Store(policy.min_run_time, ParseDuration)},
          {"patience", "TIME", "A job that has waited so long goes ahead of others. Default: 60h.",
           Store(policy.patience, ParsePatience)},
          {"usage-half-life", "TIME",
           "Fair share counts past use, and forgets half of it in this time. With 0 it counts only "
           "what is held now. Default: 7d.",
           Store(policy.usage_half_life, ParseHalfLife)},
          {"topology", "KEY[,KEY...]",
           "Labels of nodes, the widest first, such as zone,rack. Each gang takes the tightest "
           "domain that has room.",
           Store(policy.topology, ParseLevels)},
          {"rate-limit", "N[:BURST]", "At most so many jobs start a second. Default: no limit.",
           Store(policy.rate_limit, ParseRateLimit)}};
}

Result<v1::RateLimit> ParseRateLimit(std::string_view text) {
  const auto [rate_text, burst_text] = SplitOnce(text, ':');
  const auto rate = ParseDouble(rate_text);
  const auto burst = ParseInteger<int64_t>(burst_text.value_or("0"));
  if (!rate || !burst)
    return Invalid("{} is not a number of jobs a second, such as 50 or 0.5:10", Quoted(text));
  v1::RateLimit limit;
  limit.set_per_second(*rate);
  limit.set_burst(*burst);
  RETURN_IF_ERROR(ValidateRateLimit(limit));
  return limit;
}

}  // namespace berth
