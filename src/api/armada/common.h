// What the parts of the Armada front end share.
#pragma once

#include <google/protobuf/empty.pb.h>

#include "compat/armada/job.pb.h"
#include "model/queue_rules.h"
#include "server/permissions.h"
#include "server/service.h"

namespace berth::armada {

using google::protobuf::Empty;

// Each adds the methods of one file.
void AddSubmit(Server& server, Services& services);
void AddJobChanges(Server& server, Services& services);
void AddQueues(Server& server, Services& services);
void AddEvents(Server& server, Services& services);
void AddQueries(Server& server, Services& services);
void AddExecutors(Server& server, Services& services);
void AddRetryPolicies(Server& server, Services& services);
void AddReports(Server& server, Services& services);
void AddBinoculars(Server& server, Services& services);
void AddMetrics(Server& server, Services& services);
// Health, which two services have.
void AddHealth(Service& service);

// Each call has its own code for this, and clients look for its words.
Status NoQueue(Code code, const std::string& name);

// Nothing for any other text, berth's short ids among it.
std::optional<WrittenId> ParseUlid(const std::string& text);
// Nothing if `id` is no ULID, or no job has it. An error if the caller may not watch it.
Result<std::optional<Job>> FindByUlid(const Caller& caller, const std::string& id, const View& view,
                                      const History& history);
// Whether a call on a job set reaches all its jobs. Without the verb, someone who may submit to the
// queue reaches their own, and anyone else is refused.
Result<bool> ReachesAll(const State& state, const Caller& caller, Verb verb,
                        const std::string& queue);

// Only its owner sees the values of its variables.
void HideValuesFrom(const Caller& caller, api::Job& job);

v1::Selection SelectJobSet(const std::string& queue, const std::string& job_set);

// The halves of EXECUTOR/NAME.
std::string ExecutorOf(const std::string& node);
std::string NodeNameOf(const std::string& node);

inline Result<Empty> EmptyIf(const Status& status) {
  return status.ok() ? Result<Empty>(Empty()) : status;
}

// Replies with `response` once a change to jobs has succeeded.
template <class Response>
Reply<int64_t> Then(Reply<Response> reply, Response response) {
  return
      [reply = std::move(reply), response = std::move(response)](const Result<int64_t>& changed) {
        changed.ok() ? reply(response) : reply(changed.status());
      };
}

}  // namespace berth::armada
