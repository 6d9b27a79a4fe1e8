// `berth preempt`.
#include "cli/jobs/change/job_change.h"

namespace berth::cli {
namespace {

class Preempt final : public JobChangeCommand {
 public:
  Preempt() : JobChangeCommand({"Preempt", "preempted", "running"}) {}

  Manual manual() const override {
    return {.usage = "preempt ID... [flags]\npreempt FILTER... [flags]",
            .about =
                "Stops running jobs, with the rest of their gangs, whether or not they are "
                "preemptible.\n"
                "They are queued again, unless they have --no-requeue or come from an Armada file.",
            .examples =
                "berth preempt 4812 --reason 'bad disk'\n"
                "berth preempt --queue scavenge --all-users"};
  }

 private:
  Options OwnOptions() override {
    return {{"reason", "TEXT", "Stored with the jobs.", Store(*request_.mutable_reason())}};
  }

  Result<int64_t> Change(Client& client, bool dry_run) override {
    return Call(client, &Client::Preempt, request_, dry_run, &v1::PreemptResponse::preempted);
  }

  v1::PreemptRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakePreempt() { return std::make_unique<Preempt>(); }

}  // namespace berth::cli
