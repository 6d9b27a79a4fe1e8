#include "jobfile/armada_file.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "base/text.h"
#include "pod/constraints.h"

namespace berth {
namespace {

// In Armada lower runs first.
Result<int32_t> ConvertPriority(std::string_view text) {
  const auto priority = ParseDouble(text);
  if (!priority) return Invalid("{} is not a number", Quoted(text));
  return -static_cast<int32_t>(std::clamp<double>(std::round(*priority), 0, INT32_MAX));
}

Status ReadAnnotations(const Field& annotations, v1::JobSpec& spec, IgnoredKeys& ignored) {
  ASSIGN_OR_RETURN(const auto members, annotations.Members());
  v1::Gang gang;
  for (const Field& member : members) {
    if (member.key() == "armadaproject.io/gangId") {
      ASSIGN_OR_RETURN(*gang.mutable_id(), member.Text());
    } else if (member.key() == "armadaproject.io/gangCardinality") {
      ASSIGN_OR_RETURN(const int64_t size, member.Parsed(Between(1, limits::kGangSize)));
      gang.set_size(size);
    } else if (member.key() == "armadaproject.io/gangNodeUniformityLabel") {
      ASSIGN_OR_RETURN(*gang.mutable_uniform_label(), member.Text());
    } else {
      ignored.emplace("annotations");
    }
  }
  if (gang.ByteSizeLong() == 0) return Ok();
  if (gang.id().empty() || gang.size() == 0) {
    return annotations.Fail(
        "a gang needs both armadaproject.io/gangId and armadaproject.io/gangCardinality");
  }
  *spec.mutable_gang() = std::move(gang);
  return Ok();
}

Status ReadJob(const Field& job, v1::JobSpec& spec, IgnoredKeys& ignored) {
  std::optional<Field> pod;
  std::optional<Field> pods;
  Field::Keys keys = {
      {"podSpec", Keep(pod)},
      {"podSpecs", Keep(pods)},
      {"clientId", Into(*spec.mutable_key())},
      {"labels", [&](const Field& field) { return ReadTextMap(field, *spec.mutable_labels()); }},
      {"priority",
       [&](const Field& field) {
         ASSIGN_OR_RETURN(const int32_t priority, field.Parsed(ConvertPriority));
         spec.set_priority(priority);
         return Ok();
       }},
      {"annotations", [&](const Field& field) { return ReadAnnotations(field, spec, ignored); }}};
  Ignore("namespace ingress services scheduler externalJobUri requiredNodeLabels", ignored, keys);
  RETURN_IF_ERROR(job.Read(keys));
  ASSIGN_OR_RETURN(auto all, pods ? pods->Items() : std::vector<Field>());
  if (pod) all.push_back(*pod);
  if (all.size() != 1) return job.Fail("a job needs exactly one podSpec");
  return ReadPodSpec(all[0], spec, ignored);
}

}  // namespace

bool IsArmadaDocument(const Field& document) {
  if (document.Has("jobSetId")) return true;
  for (const Field& member : document.Members().value_or(std::vector<Field>())) {
    if (Lower(member.key()) != "jobs") continue;
    const auto jobs = member.Items().value_or(std::vector<Field>());
    return !jobs.empty() && (jobs[0].Has("podSpec") || jobs[0].Has("podSpecs"));
  }
  return false;
}

Status ReadArmadaDocument(const Field& document, IgnoredKeys& ignored,
                          const std::function<Status(Draft)>& add) {
  v1::JobSpec shared;
  shared.set_preemption_is_final(true);
  std::optional<Field> list;
  std::optional<Field> queue;
  RETURN_IF_ERROR(document.Read({{"queue", Keep(queue)},
                                 {"jobSetId", Into(*shared.mutable_job_set())},
                                 {"jobs", Keep(list)}}));
  if (queue) RETURN_IF_ERROR(Into(*shared.mutable_queue())(*queue));
  if (!list || list->IsEmpty()) return document.Fail("there are no jobs");
  ASSIGN_OR_RETURN(const auto jobs, list->Items());
  for (const Field& job : jobs) {
    Draft draft{.spec = shared, .where = job.Where(), .queue_where = queue ? queue->Where() : ""};
    RETURN_IF_ERROR(ReadJob(job, draft.spec, ignored));
    RETURN_IF_ERROR(add(std::move(draft)));
  }
  return Ok();
}

}  // namespace berth
