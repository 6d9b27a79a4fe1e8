#include "base/system.h"
#include "cli/command.h"
#include "cli/job_text.h"

namespace berth::cli {
namespace {

class StatusCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "status [flags]",
            .about = "Shows the server, its nodes and its jobs in a few lines.",
            .examples = "berth status\nberth status --server head:50051 --json"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const auto status, client.GetStatus());
    if (PrintedAsJson(status)) return 0;
    Table table;
    table.AddFact("Server",
                  fmt::format("{}, berth {}, process {}, up {}",
                              client.endpoint().address.ToString(), status.version(), status.pid(),
                              FormatDuration(WallNow() - FromMicros(status.start_time_us()))));
    table.AddFact("Problem", {status.writes_refused(), Colour::kRed});
    table.AddFact("Cluster", fmt::format("{}, epoch {}", status.cluster_id(), status.epoch()));
    table.AddFact("Nodes",
                  fmt::format("{} of {} ready", status.ready_nodes(), status.known_nodes()));
    table.AddFact("Jobs", fmt::format("{} queued, {} running", status.queued(), status.runs()));
    table.AddFact("CPUs", CpusInUse(status.allocated(), status.capacity()));
    table.AddFact("Memory", MemoryInUse(status.allocated(), status.capacity()));
    table.AddFact("GPUs", GpusInUse(status.allocated(), status.capacity()));
    table.AddFact("Log", fmt::format("row {}; history at {}, snapshot at {}", status.log_sequence(),
                                     status.history_sequence(), status.snapshot_sequence()));
    table.Print();
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeStatus() { return std::make_unique<StatusCommand>(); }

}  // namespace berth::cli
