#include "api/armada/common.h"

#include "base/text.h"
#include "compat/armada/submit.pb.h"
#include "views/selector.h"

namespace berth::armada {

void AddHealth(Service& service) {
  Method& method =
      service.Query<Empty, api::HealthCheckResponse>("Health", [](const Empty& /*request*/) {
        api::HealthCheckResponse response;
        response.set_status(api::HealthCheckResponse::SERVING);
        return response;
      });
  method.prompt = method.is_public = true;
}

Status NoQueue(Code code, const std::string& name) {
  return Error(code, "could not find queue \"{}\"", Printable(name.substr(0, limits::kTextBytes)));
}

std::optional<WrittenId> ParseUlid(const std::string& text) {
  const Result<WrittenId> id = ParseJobId(text);
  return id.ok() && id->submit_time_ms ? std::optional(*id) : std::nullopt;
}

Result<std::optional<Job>> FindByUlid(const std::string& id, const View& view,
                                      const History& history) {
  if (!ParseUlid(id)) return std::nullopt;
  const Result<FoundJob> found = FindJob(id, view.state, history);
  if (found.status().code() == Code::kNotFound) return std::nullopt;
  RETURN_IF_ERROR(found.status());
  return found->job;
}

v1::Selection SelectJobSet(const std::string& queue, const std::string& job_set) {
  v1::Selection selection;
  selection.set_queue(queue);
  selection.set_job_set(job_set);
  selection.set_all_users(true);
  return selection;
}

std::string ExecutorOf(const std::string& node) { return std::string(SplitOnce(node, '/').before); }

std::string NodeNameOf(const std::string& node) {
  return std::string(SplitOnce(node, '/').after.value_or(""));
}

}  // namespace berth::armada
