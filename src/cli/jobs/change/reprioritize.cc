// `berth reprioritize`.
#include "cli/jobs/change/job_change.h"
#include "jobfile/job_options.h"

namespace berth::cli {
namespace {

class Reprioritize final : public JobChangeCommand {
 public:
  Reprioritize() : JobChangeCommand({"Reprioritize", "reprioritized", "queued or active"}) {}

  Manual manual() const override {
    return {
        .usage = "reprioritize ID... --priority N\nreprioritize FILTER... --priority N",
        .about = "Changes the order of jobs within their queue and class. It stops no running job.",
        .examples =
            "berth reprioritize 4812 --priority 10\nberth reprioritize --set sweep --priority -1"};
  }

 private:
  Options OwnOptions() override {
    return {{"priority", "N", "Higher runs first.",
             Parsed(Between(INT32_MIN, INT32_MAX),
                    [&](int64_t n) { request_.set_priority(static_cast<int32_t>(n)); })}};
  }

  Status Check(const Flags& flags) const override {
    return flags.Has("priority") ? Ok() : UsageError("give the new priority with --priority N");
  }

  Result<int64_t> Change(Client& client, bool dry_run) override {
    return Call(client, &Client::Reprioritize, request_, dry_run,
                &v1::ReprioritizeResponse::reprioritized);
  }

  v1::ReprioritizeRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeReprioritize() { return std::make_unique<Reprioritize>(); }

}  // namespace berth::cli
