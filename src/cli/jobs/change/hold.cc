// `berth hold` and `berth release`.
#include "cli/jobs/change/job_change.h"

namespace berth::cli {
namespace {

class Hold final : public JobChangeCommand {
 public:
  Hold() : JobChangeCommand({"Hold", "held", "queued and free of an administrator's hold"}) {}

  Manual manual() const override {
    return {
        .usage = "hold ID... [flags]\nhold FILTER... [flags]",
        .about =
            "Keeps queued jobs from starting, until 'berth release'. Running jobs go on. If an\n"
            "administrator holds another user's job, only an administrator can release it.",
        .examples = "berth hold 4812\nberth hold --user ana --reason 'fills /scratch'"};
  }

 private:
  Options OwnOptions() override {
    return {{"reason", "TEXT", "Shown with the jobs.", Store(*request_.mutable_reason())}};
  }

  Result<int64_t> Change(Client& client, bool dry_run) override {
    return Call(client, &Client::Hold, request_, dry_run, &v1::HoldResponse::held);
  }

  v1::HoldRequest request_;
};

class Release final : public JobChangeCommand {
 public:
  Release() : JobChangeCommand({"Release", "released", "on hold"}) {}

  Manual manual() const override {
    return {.usage = "release ID... [flags]\nrelease FILTER... [flags]",
            .about =
                "Lifts the hold of 'berth hold' or of --hold. The jobs still wait for their "
                "dependencies,\n"
                "their array's cap and their --begin time.",
            .examples = "berth release 4812\nberth release --set nightly --yes"};
  }

 private:
  Options OwnOptions() override { return {}; }

  Result<int64_t> Change(Client& client, bool dry_run) override {
    return Call(client, &Client::Release, v1::ReleaseRequest(), dry_run,
                &v1::ReleaseResponse::released);
  }
};

}  // namespace

std::unique_ptr<Command> MakeHold() { return std::make_unique<Hold>(); }
std::unique_ptr<Command> MakeRelease() { return std::make_unique<Release>(); }

}  // namespace berth::cli
