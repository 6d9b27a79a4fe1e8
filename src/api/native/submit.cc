#include "api/native/calls.h"
#include "server/submission.h"

namespace berth::native {
void DescribeAdmitted(const Admitted& job, v1::Accepted& out) {
  if (job.first.number != 0) {
    out.set_id(Ulid(job.first, job.time));
    out.set_short_id(ShortId(job.first, /*is_array=*/false));
  }
  out.set_count(job.count);
  out.set_duplicate(job.duplicate);
}

void Submit(Server& server, const Caller& caller, const v1::SubmitRequest& request,
            Reply<v1::SubmitResponse> reply) {
  Result<SubmitCommand> command = PrepareSubmit(request, caller.user);
  if (!command.ok()) return reply(command.status());
  berth::Submit(server, caller, *std::move(command),
                [reply = std::move(reply)](const Result<std::vector<Admitted>>& admitted) {
                  if (!admitted.ok()) return reply(admitted.status());
                  v1::SubmitResponse response;
                  for (const Admitted& job : *admitted) DescribeAdmitted(job, *response.add_jobs());
                  reply(std::move(response));
                });
}

}  // namespace berth::native
