#include "jobfile/armada/armada_file.h"

#include "base/strings.h"
#include "jobfile/armada/annotations.h"
#include "pod/armada_job.h"
#include "text/proto_json/dialects.h"

namespace berth {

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
                          const std::function<Status(JobDraft)>& add) {
  std::string queue_name;
  std::string job_set;
  std::optional<Field> list;
  std::optional<Field> queue;
  RETURN_IF_ERROR(
      document.Read({{"queue", Keep(queue)}, {"jobSetId", Into(job_set)}, {"jobs", Keep(list)}}));
  if (queue) RETURN_IF_ERROR(Into(queue_name)(*queue));
  if (!list || list->IsEmpty()) return document.Fail("there are no jobs");
  ASSIGN_OR_RETURN(const auto jobs, list->Items());
  for (const Field& job : jobs) {
    api::JobSubmitRequestItem item;
    RETURN_IF_ERROR(ReadGoJson(job, item));
    Result<v1::JobSpec> spec = FromAnnotatedJob(std::move(item), /*with_deadline=*/false);
    RETURN_IF_ERROR(job.LocateBelow(spec.status()));
    spec->set_queue(queue_name);
    spec->set_job_set(job_set);
    ignored.insert(spec->ignored_on_hosts().begin(), spec->ignored_on_hosts().end());
    RETURN_IF_ERROR(add({.spec = *std::move(spec),
                         .where = job.Where(),
                         .queue_where = queue ? queue->Where() : ""}));
  }
  return Ok();
}

}  // namespace berth
