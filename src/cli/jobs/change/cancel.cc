// `berth cancel`.
#include "cli/jobs/change/job_change.h"

namespace berth::cli {
namespace {

class Cancel final : public JobChangeCommand {
 public:
  Cancel() : JobChangeCommand({"Cancel", "cancelled", "queued or active"}) {}

  Manual manual() const override {
    return {
        .usage = "cancel ID... [flags]\ncancel FILTER... [flags]",
        .about =
            "Cancels jobs. A running job gets SIGTERM, and SIGKILL after its grace period. On a\n"
            "terminal, a selection without ids is confirmed first.",
        .examples = "berth cancel 4812\nberth cancel --set sweep --state queued --yes"};
  }

 private:
  Options OwnOptions() override {
    return {{"reason", "TEXT", "Stored with the jobs.", Store(*request_.mutable_reason())},
            {"force", "", "SIGKILL at once, also for runs that have already been told to stop.",
             Store(force_)}};
  }

  Result<int64_t> Change(Client& client, bool dry_run) override {
    request_.set_force(force_);
    return Call(client, &Client::Cancel, request_, dry_run, &v1::CancelResponse::cancelled);
  }

  v1::CancelRequest request_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCancel() { return std::make_unique<Cancel>(); }

}  // namespace berth::cli
