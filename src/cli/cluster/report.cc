// `berth report`.
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/job_text.h"
#include "model/resources.h"

namespace berth::cli {
namespace {

std::string DescribeRound(const v1::Round& round) {
  if (round.number() == 0) return "none";
  const auto jobs = [](int64_t count, const v1::Resources& size) {
    return fmt::format("{} ({})", Plural(count, "job"), FormatResources(Resources::From(size)));
  };
  return fmt::format(
      "{} at {}: placed {}{}", round.number(), FormatTime(FromMicros(round.round_time_us())),
      round.placed() > 0 ? jobs(round.placed(), round.placed_resources()) : "nothing",
      round.preempted() > 0 ? ", preempted " + jobs(round.preempted(), round.preempted_resources())
                            : "");
}

std::string DescribeUse(const v1::Resources& used_message, const v1::Resources& all) {
  const Resources used = Resources::From(used_message);
  std::vector<std::string> parts;
  Resources::From(all).ForEach([&](std::string_view name, int64_t amount) {
    if (amount == 0 || name == kEphemeralStorage) return;
    parts.push_back(fmt::format(
        "{} of {}",
        used.Amount(name) == 0 ? "0" : SplitOnce(FormatAmount(name, used.Amount(name)), ' ').before,
        FormatAmount(name, amount)));
  });
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string DescribeReservation(const v1::ReservationStatus& reservation) {
  return fmt::format(
      "{} for {} of queue {}{}",
      reservation.nodes_size() == 1 ? reservation.nodes(0)
                                    : Plural(reservation.nodes_size(), "node"),
      reservation.short_id().empty() ? "a front end" : "job " + reservation.short_id(),
      reservation.queue(),
      reservation.start_time_us() == 0
          ? ""
          : ", to start at about " + FormatTime(FromMicros(reservation.start_time_us())));
}

void PrintReport(const v1::Report& report) {
  std::string_view separator;
  const auto begin = [&](std::string_view kind, const std::string& name, const v1::Rounds& rounds) {
    Print(fmt::format("{}{}\n", std::exchange(separator, "\n"),
                      Cell(fmt::format("{} {}", kind, name), Colour::kBold).Render()));
    Table table;
    table.AddField("  Latest round", DescribeRound(rounds.latest()));
    table.AddField("  Latest that placed", DescribeRound(rounds.latest_placing()));
    return table;
  };
  for (const auto& pool : report.pools()) {
    Table table = begin("Pool", pool.name(), pool.rounds());
    table.AddField("  In use", DescribeUse(pool.allocated(), pool.capacity()));
    if (pool.offered().cpu_millis() > 0)
      table.AddField("  Offered",
                     FormatAmount(kCpu, pool.offered().cpu_millis()) + " of that, to frameworks");
    table.AddField("  Floating", DescribeUse(pool.floating_allocated(), pool.floating()));
    for (const auto& reservation : pool.reservations())
      table.AddField("  Backfill reservation", DescribeReservation(reservation));
    table.Print();
  }
  for (const auto& executor : report.executors())
    begin("Executor", executor.name(), executor.rounds()).Print();
  for (const auto& queue : report.queues()) {
    Table table = begin("Queue", queue.name(), queue.rounds());
    for (const v1::ShareStatus& share : queue.shares()) {
      table.AddField("  Share", fmt::format("{} of pool {}; its fair share is {}{}",
                                            Percent(share.share()), share.pool(),
                                            Percent(share.fair_share()), DescribePastUse(share)));
    }
    if (queue.queued() > 0) {
      table.AddField("  Queued", fmt::format("{}; the first is {}: {}", queue.queued(),
                                             queue.first_short_id(), queue.first_reason()));
    }
    table.Print();
  }
}

class ReportCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "report [flags]",
        .about =
            "Shows the scheduler's latest round, and the latest that placed a job, for each pool,\n"
            "executor and queue; also backfill reservations, and queues' shares against their\n"
            "fair shares.",
        .examples = "berth report\nberth report --queue research"};
  }

  Options options() override {
    return Join(
        {{{"executor", "NAME", "Only this executor, and the pools.",
           Store(*request_.mutable_executor())},
          {"queue", "QUEUE", "Only this queue, and the pools.", Store(*request_.mutable_queue())},
          JsonOption()},
         ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::Report report, client.GetReport(request_));
    if (!PrintedAsJson(report)) PrintReport(report);
    return 0;
  }

 private:
  v1::GetReportRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeReport() { return std::make_unique<ReportCommand>(); }

}  // namespace berth::cli
