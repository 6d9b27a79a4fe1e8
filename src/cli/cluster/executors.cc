// `berth executors`.
#include "cli/command.h"
#include "cli/output/job_text.h"

namespace berth::cli {
namespace {

Cell NoteOn(const v1::ExecutorStatus& status) {
  std::vector<std::string> parts;
  if (!status.unreachable().empty()) parts.push_back("unreachable: " + status.unreachable());
  if (status.has_cordon()) {
    parts.push_back("cordoned " + DescribeCordon(status.cordon()));
  } else if (status.cordoned_nodes() > 0) {
    parts.push_back(fmt::format("cordoned on {} of its nodes", status.cordoned_nodes()));
  }
  return {fmt::to_string(fmt::join(parts, "; ")),
          status.unreachable().empty() ? Colour::kYellow : Colour::kRed};
}

class Executors final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "executors [flags]",
            .about =
                "Lists the executors, which are groups of nodes, and who has cordoned them, when "
                "and why.",
            .examples = "berth executors\nberth executors --history"};
  }

  Options options() override {
    return Join({{{"history", "",
                   "Lists what was done to executors, nodes, queues, reservations, retry policies, "
                   "tokens and users.",
                   Store(history_)},
                  {"last", "N", "With --history: only the latest so many. Default: 100.",
                   Store(last_, Between(1, 10'000))},
                  JsonOption()},
                 ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    if (flags.Has("last") && !history_) return UsageError("--last needs --history");
    ASSIGN_OR_RETURN(Client client, Connect());
    if (history_) return PrintHistory(client);
    ASSIGN_OR_RETURN(const auto list, client.ListExecutors());
    if (PrintedAsJson(list)) return 0;
    if (list.executors().empty()) {
      PrintNote("no node has joined yet; start one with 'berth agent'");
      return 0;
    }
    Table table({"EXECUTOR", "POOLS", "READY", "JOBS", "CPUS", "MEMORY", "GPUS", "NOTE"});
    for (const v1::ExecutorStatus& status : list.executors()) {
      table.Add({status.name(), fmt::format("{}", fmt::join(status.pools(), ",")),
                 fmt::format("{}/{}", status.ready_nodes(), status.known_nodes()),
                 std::to_string(status.runs()), CpusInUse(status.allocated(), status.capacity()),
                 MemoryInUse(status.allocated(), status.capacity()),
                 GpusInUse(status.allocated(), status.capacity()), NoteOn(status)});
    }
    table.Print();
    return 0;
  }

 private:
  Result<int> PrintHistory(Client& client) const {
    v1::ListControlEventsRequest request;
    request.set_last(last_);
    ASSIGN_OR_RETURN(const auto list, client.ListControlEvents(request));
    if (PrintedAsJson(list)) return 0;
    Table table({"TIME", "WHO", "ACTION", "KIND", "NAME", "DETAIL"});
    for (const v1::ControlEvent& event : list.events()) {
      table.Add({FormatTime(FromMicros(event.event_time_us())),
                 event.author().empty() ? "(berth)" : event.author(), event.action(), event.kind(),
                 event.name(), event.detail()});
    }
    table.Print();
    return 0;
  }

  bool history_ = false;
  uint32_t last_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeExecutors() { return std::make_unique<Executors>(); }

}  // namespace berth::cli
