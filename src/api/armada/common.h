// What the Armada services share: their registration, Armada's errors, and lookups of jobs.
#pragma once

#include <google/protobuf/empty.pb.h>

#include "auth/permissions.h"
#include "compat/armada/job.pb.h"
#include "model/validation/queue_rules.h"
#include "server/service.h"

namespace berth::armada {

using google::protobuf::Empty;

// Each registers the methods or metrics that one source file implements.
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
// Adds the Health method, which both api.Submit and api.Event have.
void AddHealth(Service& service);

// Returns Armada's error for a missing queue. Armada's calls differ in the status code that they
// use for it, and clients match on the message, so its wording must not change.
Status QueueNotFound(Code code, const std::string& name);

// Parses a job id in Armada's form, a ULID. Returns nullopt for anything else, including berth's
// short ids.
std::optional<ParsedJobId> ParseUlid(const std::string& text);
// Looks a job up in the view and in history. Returns nullopt if `id` is not a ULID or no job has
// it, and an error if the caller may not watch the job.
Result<std::optional<Job>> FindByUlid(const Caller& caller, const std::string& id, const View& view,
                                      const History& history);
// Decides how much of a job set in `queue` the caller may act on. Returns true, for all jobs, if
// the caller has `verb` on the queue. Returns false, for their own jobs only, if they lack `verb`
// but may submit. Anyone else gets a permission error.
Result<bool> CanActOnAllJobs(const State& state, const Caller& caller, Verb verb,
                             const std::string& queue);

// Clears the values of the job's environment variables, unless the caller owns the job or is an
// administrator.
void RedactEnvValues(const Caller& caller, api::Job& job);

// Selects all users' jobs in a job set.
v1::Selection SelectJobSet(const std::string& queue, const std::string& job_set);

// These split a node's full name, EXECUTOR/NAME.
std::string ExecutorOf(const std::string& node);
std::string NodeNameOf(const std::string& node);

inline Result<Empty> ToEmptyResult(const Status& status) {
  return status.ok() ? Result<Empty>(Empty()) : status;
}

// Returns a callback for a change to jobs, which replies with `response` if the change succeeded,
// and otherwise with its error.
template <class Response>
Reply<int64_t> ReplyOnSuccess(Reply<Response> reply, Response response) {
  return
      [reply = std::move(reply), response = std::move(response)](const Result<int64_t>& changed) {
        changed.ok() ? reply(response) : reply(changed.status());
      };
}

}  // namespace berth::armada
