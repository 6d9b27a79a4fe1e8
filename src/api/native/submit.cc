#include "api/native/calls.h"
#include "server/submission.h"

namespace berth::native {
namespace {

v1::SubmitResponse Describe(const std::vector<Admitted>& admitted) {
  v1::SubmitResponse response;
  for (const Admitted& job : admitted) {
    v1::Accepted& accepted = *response.add_jobs();
    if (job.first.number != 0) {
      accepted.set_id(Ulid(job.first, job.time));
      accepted.set_short_id(ShortId(job.first, /*is_array=*/false));
    }
    accepted.set_count(job.count);
    accepted.set_duplicate(job.duplicate);
  }
  return response;
}

}  // namespace

void Submit(Server& server, const Caller& caller, const v1::SubmitRequest& request,
            Reply<v1::SubmitResponse> reply) {
  Result<SubmitCommand> command = PrepareSubmit(request, caller.user);
  if (!command.ok()) return reply(command.status());
  berth::Submit(server, *std::move(command),
                [reply = std::move(reply)](const Result<std::vector<Admitted>>& admitted) {
                  admitted.ok() ? reply(Describe(*admitted)) : reply(admitted.status());
                });
}

}  // namespace berth::native
