// `berth stop`.
#include <thread>

#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

Status CancelEverything(Client& client) {
  // Check the right first. Otherwise an ordinary user would cancel their own jobs, and only then be
  // refused the stop.
  ASSIGN_OR_RETURN(const v1::Identity caller, client.WhoAmI());
  if (std::ranges::count(caller.rights(), "administrator") == 0)
    return Error(Code::kPermissionDenied, "{} is not an administrator", caller.user());
  v1::CancelRequest request;
  request.mutable_selection()->set_all_users(true);
  request.set_reason("the server was stopped");
  // Repeat, because jobs may still be submitted. The loop watches the allocation of the ready
  // nodes, because only they can confirm that their processes have exited.
  while (true) {
    ASSIGN_OR_RETURN(const auto response, client.Cancel(request));
    if (response.cancelled() > 0) {
      PrintNote(fmt::format("cancelled {}; waiting for any processes to exit",
                            Plural(response.cancelled(), "job")));
    }
    ASSIGN_OR_RETURN(const auto status, client.GetStatus());
    if (status.allocated().cpu_millis() == 0) return Ok();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

class Stop final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "stop [--cancel-jobs]",
            .about =
                "Stops the server. Running jobs go on, and the next server picks up their results.",
            .examples = "berth stop\nberth stop --cancel-jobs"};
  }

  Options options() override {
    return Join(
        {{{"cancel-jobs", "", "First cancels every job, and waits until their processes are gone.",
           Store(cancel_jobs_)},
          JsonOption()},
         ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    ASSIGN_OR_RETURN(Client client, ConnectToOne());
    if (cancel_jobs_) RETURN_IF_ERROR(CancelEverything(client));
    ASSIGN_OR_RETURN(const auto response, client.Stop());
    if (const auto& folder = client.endpoint().folder())
      RETURN_IF_ERROR(AwaitUnlocked(folder->lock()));
    if (!PrintedAsJson(response)) {
      PrintNote(
          fmt::format("the server has stopped; {} still running", Plural(response.runs(), "job")));
    }
    return 0;
  }

 private:
  bool cancel_jobs_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeStop() { return std::make_unique<Stop>(); }

}  // namespace berth::cli
