// Reads the cluster, workload and scheduling files of Armada's simulator.
#include <algorithm>
#include <map>

#include "base/quantity.h"
#include "base/strings.h"
#include "model/jobs/topology.h"
#include "model/limit_text.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"
#include "model/validation/spec.h"
#include "pod/constraints.h"
#include "sim/input/readers.h"
#include "text/cron.h"
#include "text/proto_json/dialects.h"

namespace berth::sim {
namespace {

// Armada's simulator labels each node with its cluster's name, and by default keeps a gang within
// one cluster.
constexpr const char* kClusterLabel = "armadaproject.io/clusterName";

constexpr int64_t kMaxRepeats = 1'000'000;

template <class Target, class Parse>
auto As(Target& target, Parse parse) {
  return [&target, parse](const Field& field) {
    ASSIGN_OR_RETURN(target, field.Parsed(parse));
    return Ok();
  };
}

// Reads a list of limits, each written as for `berth queue --limit`.
auto AsLimits(LimitList& target) {
  return [&target](const Field& list) {
    return list.ForEachItem([&](const Field& item) {
      ASSIGN_OR_RETURN(*target.Add(), item.Parsed(ParseLimit));
      return Ok();
    });
  };
}

Result<std::string> ParseUser(std::string_view text) {
  RETURN_IF_ERROR(ValidateSubject(text));
  return std::string(text);
}

auto AsGroups(std::vector<std::string>& target) {
  return [&target](const Field& field) {
    ASSIGN_OR_RETURN(target, field.Texts());
    return Ok();
  };
}

// Reads a list of the labels that `berth submit --prefer` takes.
Status ReadPreferredLabels(const Field& field, v1::Gang& gang) {
  ASSIGN_OR_RETURN(const std::vector<std::string> texts, field.Texts());
  const auto labels = ParseLevels(fmt::to_string(fmt::join(texts, ",")));
  RETURN_IF_ERROR(field.Locate(labels.status()));
  gang.mutable_preferred_labels()->Add(labels->begin(), labels->end());
  return Ok();
}

// Reads a duration such as "6m", or a map of `seconds` and `nanos`, which is the only form that
// some builds of Armada's simulator accept.
auto AsDuration(Duration& target) {
  return [&target](const Field& field) {
    if (!field.IsMap()) return As(target, ParseDuration)(field);
    int64_t seconds = 0;
    int64_t nanos = 0;
    RETURN_IF_ERROR(field.Read({{"seconds", As(seconds, Between(0, limits::kDurationMs / 1000))},
                                {"nanos", As(nanos, Between(0, 999'999'999))}}));
    target = std::chrono::seconds(seconds) + Duration(nanos / 1000);
    return Ok();
  };
}

auto AsDistribution(Distribution& target) {
  return [&target](const Field& field) {
    return field.Read(
        {{"minimum", AsDuration(target.minimum)}, {"tailMean", AsDuration(target.tail_mean)}});
  };
}

Result<double> ParseNumber(std::string_view text) {
  const auto number = ParseDouble(text);
  if (number && *number >= 0) return *number;
  return Invalid("{} is not a number from 0 up", Quoted(text));
}

Status ReadTextMap(const Field& map, google::protobuf::Map<std::string, std::string>& into) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  for (const Field& member : members) {
    ASSIGN_OR_RETURN(into[std::string(member.key())], member.Text());
  }
  return Ok();
}

// Skips PreferNoSchedule taints, which only express a preference.
Status ReadTaints(const Field& list, v1::NodeSpec& node, IgnoredKeys& ignored) {
  return list.ForEachItem([&](const Field& item) {
    v1::Taint taint;
    RETURN_IF_ERROR(ReadGoJson(item, taint));
    if (taint.effect() == "PreferNoSchedule") {
      ignored.insert(taint.effect());
    } else {
      *node.add_taints() = std::move(taint);
    }
    return Ok();
  });
}

// The result has at least a thousandth of a CPU, because the core would read 0 as "use the
// default".
Status ReadResources(const Field& map, v1::Resources& into) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  Quantities quantities;
  for (const Field& member : members)
    RETURN_IF_ERROR(ReadGoJson(member, quantities[std::string(member.key())]));
  Result<Resources> resources = ReadQuantities(quantities);
  RETURN_IF_ERROR(map.LocateBelow(resources.status()));
  resources->RaiseTo({.cpu_millis = 1});
  into = resources->ToMessage();
  return Ok();
}

Status ReadRequirements(const Field& requirements, v1::JobSpec& spec, IgnoredKeys& ignored) {
  std::optional<Field> requests;
  std::optional<Field> limits;
  kube::PodSpec pod;
  Field::Keys keys = {
      {"resourceRequirements",
       [&](const Field& field) {
         return field.Read({{"requests", Keep(requests)}, {"limits", Keep(limits)}});
       }},
      {"nodeSelector",
       [&](const Field& map) { return ReadTextMap(map, *pod.mutable_nodeselector()); }},
      {"affinity", [&](const Field& field) { return ReadGoJson(field, *pod.mutable_affinity()); }},
      {"tolerations", [&](const Field& list) {
         return list.ForEachItem(
             [&](const Field& item) { return ReadGoJson(item, *pod.add_tolerations()); });
       }}};
  Ignore("annotations preemptionPolicy priority", ignored, keys);
  RETURN_IF_ERROR(requirements.Read(keys));
  RETURN_IF_ERROR(requirements.LocateBelow(ReadConstraints(pod, spec)));
  if (pod.affinity().has_podaffinity()) ignored.emplace("podAffinity");
  if (pod.affinity().has_podantiaffinity()) ignored.emplace("podAntiAffinity");
  if (!pod.affinity().nodeaffinity().preferredduringschedulingignoredduringexecution().empty())
    ignored.emplace("preferredDuringSchedulingIgnoredDuringExecution");
  if (!requests && !limits) return requirements.Fail("it needs resourceRequirements with requests");
  RETURN_IF_ERROR(ReadResources(requests ? *requests : *limits, *spec.mutable_resources()));
  // The core would read 0 as "use the node's memory per CPU".
  spec.mutable_resources()->set_memory_bytes(std::max<int64_t>(spec.resources().memory_bytes(), 1));
  return Ok();
}

Status ReadClasses(const Field& map, Policy& policy, IgnoredKeys& ignored) {
  ASSIGN_OR_RETURN(const auto members, map.Members());
  for (const Field& member : members) {
    RETURN_IF_ERROR(member.Locate(ValidateIdentifier(member.key())));
    PriorityClass& settings = policy.classes[std::string(member.key())] = {};
    Field::Keys keys = {{"priority", As(settings.urgency, Between(INT32_MIN, INT32_MAX))},
                        {"preemptible", [&](const Field& field) {
                           ASSIGN_OR_RETURN(settings.preemptible, field.Boolean());
                           return Ok();
                         }}};
    Ignore("maximumResourceFractionPerQueue maximumResourceFractionPerQueueByPool awayNodeTypes",
           ignored, keys);
    RETURN_IF_ERROR(member.Read(keys));
  }
  return Ok();
}

Status ReadFloating(const Field& item, Policy& policy, IgnoredKeys& ignored) {
  std::string name;
  std::optional<Field> pools;
  Field::Keys keys = {{"name", Into(name)}, {"pools", Keep(pools)}};
  Ignore("resolution", ignored, keys);
  RETURN_IF_ERROR(item.Read(keys));
  RETURN_IF_ERROR(item.Locate(ValidateResourceName(name)));
  if (!pools) return Ok();
  return pools->ForEachItem([&](const Field& entry) {
    std::string pool;
    int64_t amount = 0;
    const auto parse = [](std::string_view text) { return ParseKubernetesQuantity(text, 0); };
    RETURN_IF_ERROR(entry.Read({{"name", Into(pool)}, {"quantity", As(amount, parse)}}));
    policy.floating[pool].RaiseTo({.named = {{name, amount}}});
    return Ok();
  });
}

// When a job template is submitted again: after a period, or at the times of a cron line.
struct Repeat {
  // For cron lines, the virtual clock starts on Monday, 1 January 2024, at 00:00 UTC.
  static constexpr Time kStart{std::chrono::seconds(1'704'067'200)};

  Duration After(Duration time) const {
    return cron ? cron->NextAfter(kStart + time) - kStart : time + period;
  }
  Duration FirstFrom(Duration time) const { return cron ? After(time - Duration(1)) : time; }

  int64_t times = 0;
  Duration period{};
  std::optional<Cron> cron;
};

Status ReadRepeat(const Field& field, Repeat& repeat) {
  RETURN_IF_ERROR(field.Read({{"numTimes", As(repeat.times, Between(1, kMaxRepeats))},
                              {"period", AsDuration(repeat.period)},
                              {"every", As(repeat.cron, Cron::Parse)}}));
  if (repeat.times == 0) return field.Fail("it needs numTimes");
  if (repeat.cron && repeat.period > Duration())
    return field.Fail("it can have either period or every");
  return Millis(repeat.period) > limits::kDurationMs / repeat.times
             ? field.Fail("it lasts more than 100 years")
             : Ok();
}

// A batch in a dependency cycle could never be submitted, nor could one that depends on it.
Status CheckForCycles(const std::vector<JobBatch>& batches) {
  std::vector<size_t> awaited(batches.size());
  std::vector<std::vector<size_t>> followers(batches.size());
  std::vector<size_t> ready;
  for (size_t at = 0; at < batches.size(); ++at) {
    awaited[at] = batches[at].after.size();
    for (const size_t before : batches[at].after) followers[before].push_back(at);
    if (awaited[at] == 0) ready.push_back(at);
  }
  for (size_t next = 0; next < ready.size(); ++next) {
    for (const size_t follower : followers[ready[next]]) {
      if (--awaited[follower] == 0) ready.push_back(follower);
    }
  }
  const auto stuck = std::ranges::find_if(awaited, [](size_t count) { return count > 0; });
  if (stuck == awaited.end()) return Ok();
  return Invalid("{}: its dependencies form a cycle", batches[stuck - awaited.begin()].where);
}

}  // namespace

// A batch whose dependencies have not been resolved from names to indexes yet.
struct ArmadaReader::Pending {
  size_t batch;
  Field dependencies;
};

Status ArmadaReader::ReadNodeTemplate(const Field& item, v1::NodeSpec node) {
  int64_t count = 0;
  RETURN_IF_ERROR(item.Read(
      {{"number", As(count, Between(0, kMaxNodes))},
       {"labels", [&](const Field& field) { return ReadTextMap(field, *node.mutable_labels()); }},
       {"taints", [&](const Field& field) { return ReadTaints(field, node, ignored_); }},
       {"totalResources", [&](const Field& field) {
          return field.Read({{"resources", [&](const Field& map) {
                                return ReadResources(map, *node.mutable_capacity());
                              }}});
        }}}));
  if (!node.has_capacity()) return item.Fail("it needs totalResources");
  if (static_cast<int64_t>(workload_.nodes.size()) + count > kMaxNodes) {
    return item.Fail(fmt::format("there are more than the limit of {} nodes", kMaxNodes));
  }
  (*node.mutable_labels())[kClusterLabel] = node.executor();
  RETURN_IF_ERROR(item.Locate(ValidateNode(node)));
  for (int64_t index = 0; index < count; ++index) {
    workload_.nodes.emplace_back(node).set_name(fmt::format("{}-{}", node.name(), index));
  }
  return Ok();
}

Status ArmadaReader::ReadClusters(const Field& document) {
  std::set<std::string> names;
  const auto read_cluster = [&](const Field& item) {
    v1::NodeSpec node;
    std::optional<Field> templates;
    RETURN_IF_ERROR(item.Read({{"name", Into(*node.mutable_executor())},
                               {"pool", Into(*node.mutable_pool())},
                               {"nodeTemplates", Keep(templates)}}));
    if (!names.insert(node.executor()).second)
      return item.Fail("another cluster has the name " + Quoted(node.executor()));
    if (!templates) return item.Fail("it needs nodeTemplates");
    int position = 0;
    return templates->ForEachItem([&](const Field& one) {
      node.set_name(fmt::format("{}-{}", node.executor(), position++));
      return ReadNodeTemplate(one, node);
    });
  };
  std::string title;
  return document.Read(
      {{"name", Into(title)},
       {"clusters", [&](const Field& list) { return list.ForEachItem(read_cluster); }},
       {"pendingDelayDistribution", AsDistribution(workload_.start_delay)},
       {"workflowManagerDelayDistribution", AsDistribution(workload_.resubmit_delay)}});
}

// Most keys of such a file tune Armada's own algorithm, so an unknown key is a warning and not an
// error.
Status ArmadaReader::ReadConfig(const Field& document) {
  ASSIGN_OR_RETURN(const auto members, document.Members());
  Policy& policy = workload_.policy;
  for (const Field& member : members) {
    const std::string key = Lower(member.key());
    if (key == "scheduling" || key == "preemption") {
      RETURN_IF_ERROR(ReadConfig(member));
    } else if (key == "priorityclasses") {
      RETURN_IF_ERROR(ReadClasses(member, policy, ignored_));
    } else if (key == "defaultpriorityclassname" || key == "defaultpriorityclass") {
      ASSIGN_OR_RETURN(default_class_, member.Text());
    } else if (key == "protectedfractionoffairshare") {
      ASSIGN_OR_RETURN(policy.protected_fraction, member.Parsed(ParseNumber));
    } else if (key == "floatingresources") {
      RETURN_IF_ERROR(member.ForEachItem(
          [&](const Field& item) { return ReadFloating(item, policy, ignored_); }));
    } else {
      ignored_.emplace(member.key());
    }
  }
  return Ok();
}

Status ArmadaReader::ReadPreference(const Field& field, v1::JobSpec& spec) {
  if (!spec.has_gang()) return field.Fail("it is for gangs, so it needs a gangCardinality above 1");
  RETURN_IF_ERROR(ReadPreferredLabels(field, *spec.mutable_gang()));
  const auto& labels = spec.gang().preferred_labels();
  if (workload_.counted_levels.empty())
    workload_.counted_levels.assign(labels.begin(), labels.end());
  return Ok();
}

Status ArmadaReader::ReadJobTemplate(const Field& item, const std::string& queue, size_t position,
                                     std::vector<Pending>& pending) {
  v1::JobSpec spec = BaseSpec();
  JobBatch batch{.where = item.Where(), .count = 0};
  int64_t priority = 0;
  int64_t gang_size = 0;
  std::string uniform_label;
  Repeat repeat;
  Duration begin{};
  Duration time_limit{};
  std::string reservation;
  std::optional<Field> prefer;
  std::optional<Field> dependencies;
  std::optional<Field> requirements;
  Field::Keys keys = {{"id", Into(batch.name)},
                      {"number", As(batch.count, Between(0, limits::kArraySize))},
                      {"jobSet", Into(*spec.mutable_job_set())},
                      {"user", As(batch.owner, ParseUser)},
                      {"groups", AsGroups(batch.groups)},
                      {"prefer", Keep(prefer)},
                      {"queuePriority", As(priority, Between(0, UINT32_MAX))},
                      {"priorityClassName", Into(*spec.mutable_priority_class())},
                      {"requirements", Keep(requirements)},
                      {"dependencies", Keep(dependencies)},
                      {"earliestSubmitTime", AsDuration(batch.submit_time)},
                      {"earliestSubmitTimeFromDependencyCompletion", AsDuration(batch.delay)},
                      {"runtimeDistribution", AsDistribution(batch.run_time)},
                      {"gangCardinality", As(gang_size, Between(0, limits::kGangSize))},
                      {"gangNodeUniformityLabel", Into(uniform_label)},
                      {"timeLimit", AsDuration(time_limit)},
                      {"reservation", Into(reservation)},
                      {"exclusive",
                       [&](const Field& field) {
                         ASSIGN_OR_RETURN(const bool is_exclusive, field.Boolean());
                         spec.set_exclusive(is_exclusive);
                         return Ok();
                       }},
                      {"begin", AsDuration(begin)},
                      {"hold", AsDuration(batch.hold)},
                      {"repeat", [&](const Field& field) { return ReadRepeat(field, repeat); }}};
  Ignore("queue numberSuccessful", ignored_, keys);
  RETURN_IF_ERROR(item.Read(keys));
  if (!requirements) return item.Fail("it needs requirements");
  RETURN_IF_ERROR(ReadRequirements(*requirements, spec, ignored_));

  jobs_ += std::max<int64_t>(batch.count, 1) * std::max<int64_t>(repeat.times, 1);
  if (jobs_ > kMaxJobs)
    return item.Fail(fmt::format("there are more than the limit of {} jobs", kMaxJobs));
  spec.set_queue(queue);
  spec.set_time_limit_ms(Millis(time_limit));
  spec.set_begin_after_ms(Millis(begin));
  spec.set_hold(batch.hold > Duration());
  if (time_limit > Duration()) batch.longest_run = time_limit;
  if (!reservation.empty()) spec.mutable_constraints()->set_reservation(reservation);
  spec.set_priority(-static_cast<int32_t>(std::min<int64_t>(priority, INT32_MAX)));
  if (spec.priority_class().empty()) spec.set_priority_class(default_class_);
  if (gang_size > 1) {
    if (batch.count % gang_size != 0)
      return item.Fail("number is not a multiple of gangCardinality");
    batch.count /= gang_size;
    batch.run_time.tail_mean = {};  // As in Armada's simulator.
    spec.mutable_gang()->set_size(gang_size);
    spec.mutable_gang()->set_independent(true);
    spec.mutable_gang()->set_uniform_label(uniform_label.empty() ? kClusterLabel : uniform_label);
  }
  if (prefer) RETURN_IF_ERROR(ReadPreference(*prefer, spec));
  RETURN_IF_ERROR(item.Locate(ValidateSpec(spec)));
  batch.spec = std::make_shared<const v1::JobSpec>(std::move(spec));
  if (batch.name.empty()) batch.name = fmt::format("{}-{}", queue, position);
  if (repeat.cron) batch.schedule = workload_.batches.size();
  Duration time = repeat.FirstFrom(batch.submit_time);
  for (int64_t round = 0; round < std::max<int64_t>(repeat.times, 1); ++round) {
    if (Millis(time) > 2 * limits::kDurationMs) return item.Fail("it lasts more than 100 years");
    if (dependencies) pending.push_back({workload_.batches.size(), *dependencies});
    JobBatch& added = workload_.batches.emplace_back(batch);
    if (repeat.times > 0) added.name += fmt::format("-repeat-{}", round);
    added.submit_time = std::exchange(time, repeat.After(time));
  }
  return Ok();
}

Status ArmadaReader::ReadQueue(const Field& item, std::vector<Pending>& pending) {
  v1::Queue queue;
  double weight = 1;
  std::optional<Field> templates;
  std::vector<QueueSetting> settings;
  const auto add = [&](const Field& field) -> v1::UpdateQueueRequest& {
    settings.push_back({.where = field.Where()});
    return settings.back().change;
  };
  RETURN_IF_ERROR(item.Read(
      {{"name", Into(*queue.mutable_name())},
       {"weight", As(weight, ParseNumber)},
       {"limits", [&](const Field& list) { return AsLimits(*add(list).mutable_limits())(list); }},
       {"userLimits",
        [&](const Field& list) { return AsLimits(*add(list).mutable_user_limits())(list); }},
       {"fairUsers",
        [&](const Field& field) {
          ASSIGN_OR_RETURN(const bool is_fair, field.Boolean());
          add(field).set_fair_users(is_fair);
          return Ok();
        }},
       {"jobTemplates", Keep(templates)}}));
  queue.set_weight(weight);
  RETURN_IF_ERROR(item.Locate(ValidateQueue(queue)));
  if (!queue_names_.insert(queue.name()).second)
    return item.Fail("another queue has the name " + Quoted(queue.name()));
  workload_.queues.push_back(queue);
  for (QueueSetting& setting : settings) setting.change.set_name(queue.name());
  workload_.queue_settings.insert(workload_.queue_settings.end(), settings.begin(), settings.end());
  size_t position = 0;
  if (!templates) return Ok();
  return templates->ForEachItem(
      [&](const Field& one) { return ReadJobTemplate(one, queue.name(), position++, pending); });
}

Status ArmadaReader::ReadQueues(const Field& document) {
  std::vector<JobBatch>& batches = workload_.batches;
  const size_t first = batches.size();
  std::vector<Pending> pending;
  std::string title;
  RETURN_IF_ERROR(document.Read({{"name", Into(title)},
                                 {"randomSeed", As(workload_.seed, Between(INT64_MIN, INT64_MAX))},
                                 {"queues", [&](const Field& list) {
                                    return list.ForEachItem([&](const Field& item) {
                                      return ReadQueue(item, pending);
                                    });
                                  }}}));
  std::map<std::string_view, size_t> by_name;
  for (size_t at = first; at < batches.size(); ++at) {
    if (!by_name.emplace(batches[at].name, at).second) {
      return Invalid("{}: another template has the id {}", batches[at].where,
                     Quoted(batches[at].name));
    }
  }
  for (const Pending& one : pending) {
    RETURN_IF_ERROR(one.dependencies.ForEachItem([&](const Field& field) {
      ASSIGN_OR_RETURN(const std::string name, field.Text());
      const auto found = by_name.find(name);
      if (found == by_name.end()) return field.Fail("no template has the id " + Quoted(name));
      batches[one.batch].after.push_back(found->second);
      return Ok();
    }));
  }
  return CheckForCycles(batches);
}

void ArmadaReader::Finish() {
  if (ignored_.empty()) return;
  workload_.warnings.push_back(
      Printable(fmt::format("these have no effect in berth: {}", fmt::join(ignored_, ", "))));
}

}  // namespace berth::sim
