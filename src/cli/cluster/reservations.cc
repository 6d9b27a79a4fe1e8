// `berth reserve`, `berth reservations` and `berth unreserve`.
#include <fmt/ranges.h>

#include "base/limits.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "model/validation/names.h"
#include "model/window_rules.h"
#include "text/dates.h"

namespace berth::cli {
namespace {

// More nodes than this are only counted, unless a single reservation is asked for.
constexpr int kReservedNodesNamed = 4;

using HitJob = v1::ReservationOutlook::HitJob;

std::string DescribeReservedNodes(const v1::Reservation& reservation) {
  if (reservation.nodes_size() > kReservedNodesNamed)
    return Plural(reservation.nodes_size(), "node");
  return fmt::to_string(fmt::join(reservation.nodes(), ","));
}

std::string DescribeReservedFor(const v1::Reservation& reservation) {
  if (reservation.subjects().empty()) return "maintenance";
  return fmt::to_string(fmt::join(reservation.subjects(), ","));
}

Cell DescribeHitPrediction(const HitJob& job) {
  if (job.predicted_end_time_us() == 0) return "unknown";
  const std::string end = FormatTime(FromMicros(job.predicted_end_time_us()));
  if (job.ends_in_time()) return {"in time, " + end, Colour::kGreen};
  return {"too late, " + end, Colour::kYellow};
}

Cell DescribeHitStop(const HitJob& job) {
  const std::string stop =
      job.is_stopping() ? "stopping now" : FormatTime(FromMicros(job.stop_time_us()));
  if (job.overrun_end_time_us() == 0) return stop;
  return {
      fmt::format("{}, may run until {}", stop, FormatTime(FromMicros(job.overrun_end_time_us()))),
      Colour::kYellow};
}

Cell DescribeHitFate(const HitJob& job) {
  const std::string gang = job.in_gang() ? ", with its gang" : "";
  if (job.is_queued_again()) return "queued again" + gang;
  if (job.is_stopping()) return "ends" + gang;
  return {"lost for good" + gang, Colour::kRed};
}

int64_t CountHitJobs(const v1::ReservationOutlook& outlook) {
  return outlook.jobs_size() + outlook.unlisted_jobs();
}

std::string DescribeHitCount(const v1::ReservationOutlook& outlook) {
  std::string all = Plural(CountHitJobs(outlook), "job");
  if (outlook.stopping_jobs() > 0) all += fmt::format(", {} stopping now", outlook.stopping_jobs());
  return all;
}

void WarnOfOverrun(const v1::ReservationOutlook& outlook) {
  if (outlook.overrun_end_time_us() == 0) return;
  const Time end = FromMicros(outlook.overrun_end_time_us());
  PrintNote(fmt::format(
      "warning: jobs get their signal and grace period in full, so they may run until {}, {} past "
      "the start of the {}",
      FormatTime(end), FormatDuration(end - FromMicros(outlook.reservation().start_time_us())),
      TitleOf(outlook.reservation())));
}

// Ends a sentence. Empty if there are no such jobs.
std::string DescribeReleasedJobs(int64_t jobs) {
  if (jobs == 0) return "";
  return fmt::format("; that releases {} to run on any node", Plural(jobs, "waiting job"));
}

void PrintHitJobs(const v1::ReservationOutlook& outlook) {
  Table table({"ID", "USER", "QUEUE", "NAME", "NODE", "PREDICTED END", "STOPPED AT", "THEN"});
  for (const HitJob& job : outlook.jobs()) {
    table.Add({job.short_id(), job.owner(), job.queue(), job.name(), job.node(),
               DescribeHitPrediction(job), DescribeHitStop(job), DescribeHitFate(job)});
  }
  if (outlook.jobs().empty()) return;
  table.Print();
  if (outlook.unlisted_jobs() > 0) Print(fmt::format("and {} more\n", outlook.unlisted_jobs()));
}

// Returns a setter for a flag that takes a list, with commas or by being repeated.
Option::Setter AppendEachTo(google::protobuf::RepeatedPtrField<std::string>& list) {
  return [&list](std::string_view text) {
    RETURN_IF_ERROR(ValidateWord(text));
    for (const std::string_view one : Split(text, ',')) list.Add(std::string(Trim(one)));
    return Ok();
  };
}

Status TakeReservationName(const Flags& flags, std::string& name) {
  if (flags.operands.size() != 1) return UsageError("give the name of one reservation");
  return AsUsageError(Store(name)(flags.operands[0]));
}

class ReserveCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "reserve NAME --start TIME --end TIME [flags]",
        .about =
            "Sets nodes aside for a time, --for some users or for --maintenance. Say which\n"
            "with --node, --count or --all-nodes. Until the start, the nodes take the jobs\n"
            "that should end in time. Those that still run are preempted just before it, and\n"
            "the running jobs that this may hit are listed.",
        .examples =
            "berth reserve firmware --all-nodes --start 'friday 18:00' --end 4h --maintenance\n"
            "berth reserve class --count 2 --start 'monday 9:00' --end 3h --for group:students\n"
            "berth reserve class --replace --end 4h"};
  }

  Options options() override {
    const Options own = {
        {"node", "NODE", "Can be repeated, or be a list with commas.",
         AppendEachTo(*request_.mutable_nodes()), "", true},
        {"count", "N", "So many of the nodes that are free then, with the least work to stop.",
         Store(count_, Between(1, limits::kNodesPerAgent))},
        {"all-nodes", "", "The nodes that have joined so far, but none that joins later.",
         Store(all_nodes_)},
        {"pool", "POOL", "With --count or --all-nodes: only nodes of this pool.",
         Store(*request_.mutable_pool())},
        {"select", "KEY=VALUE", "Likewise, only nodes with this label. Can be repeated.",
         [this](std::string_view text) { return Select(text); }, "", true},
        {"start", "TIME", "Such as now, 2h or 'friday 18:00'.", Store(start_)},
        {"end", "TIME", "Such as 22:00 or 4h, which both count from the start.", Store(end_)},
        {"for", "SUBJECT",
         "Who may submit jobs to it: user:NAME, group:NAME or queue:NAME. Can be repeated.",
         AppendEachTo(*request_.mutable_subjects()), "", true},
        {"maintenance", "", "No job runs on the nodes in that time.", Store(maintenance_)},
        {"reason", "TEXT", "Stored with your name, and shown to users.",
         Store(*request_.mutable_reason())},
        {"replace", "",
         "Changes the one of this name, which keeps its jobs and what you leave out.",
         Store(replace_)},
        {"dry-run", "", "Only says which nodes and jobs it would be.", Store(dry_run_)},
        JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(TakeReservationName(flags, *request_.mutable_name()));
    RETURN_IF_ERROR(CheckFlags(flags));
    request_.set_count(count_);
    request_.set_all_nodes(all_nodes_);
    request_.set_maintenance(maintenance_);
    request_.set_dry_run(dry_run_);
    request_.set_replace(replace_);
    if (!replace_) RETURN_IF_ERROR(SetTimes({}));
    ASSIGN_OR_RETURN(Client client, Connect());
    if (replace_) RETURN_IF_ERROR(CompleteFromReplaced(client, flags));
    ASSIGN_OR_RETURN(const v1::ReservationOutlook outlook, client.Reserve(request_));
    if (PrintedAsJson(outlook)) return 0;
    PrintHitJobs(outlook);
    const v1::Reservation& made = outlook.reservation();
    PrintNote(fmt::format("{} {} for {} from {} to {}, which may stop {}{}",
                          dry_run_ ? "would reserve" : "reserved", DescribeReservedNodes(made),
                          DescribeReservedFor(made), FormatTime(FromMicros(made.start_time_us())),
                          FormatTime(FromMicros(made.end_time_us())),
                          Plural(CountHitJobs(outlook), "running job"),
                          DescribeReleasedJobs(outlook.released_jobs())));
    WarnOfOverrun(outlook);
    if (all_nodes_) PrintNote("nodes that join later are not part of it, and will run jobs");
    return 0;
  }

 private:
  int WaysToNodes(const Flags& flags) const {
    return (flags.Has("node") ? 1 : 0) + (count_ > 0 ? 1 : 0) + (all_nodes_ ? 1 : 0);
  }

  Status CheckFlags(const Flags& flags) const {
    if (!replace_ && (start_.empty() || end_.empty())) return UsageError("give --start and --end");
    if (WaysToNodes(flags) > 1 || (WaysToNodes(flags) == 0 && !replace_))
      return UsageError("give one of --node, --count and --all-nodes");
    if (flags.Has("for") == maintenance_ && (maintenance_ || !replace_))
      return UsageError("give either --for or --maintenance");
    return Ok();
  }

  // Takes whatever the flags leave out from the reservation as it is.
  Status CompleteFromReplaced(Client& client, const Flags& flags) {
    v1::ListReservationsRequest named;
    named.set_name(request_.name());
    ASSIGN_OR_RETURN(const auto list, client.ListReservations(named));
    const v1::Reservation& old = list.reservations(0).reservation();
    if (WaysToNodes(flags) == 0) *request_.mutable_nodes() = old.nodes();
    if (!flags.Has("for") && !maintenance_) {
      *request_.mutable_subjects() = old.subjects();
      request_.set_maintenance(old.subjects().empty());
    }
    if (!flags.Has("reason")) request_.set_reason(old.reason());
    return SetTimes(old);
  }

  Status Select(std::string_view text) {
    RETURN_IF_ERROR(ValidateText(text));
    const auto [key, value] = SplitOnce(text, '=');
    if (!value) return Invalid("{} is not of the form KEY=VALUE", Quoted(text));
    RETURN_IF_ERROR(ValidateLabelKey(key));
    auto& selector = *request_.mutable_node_selector();
    if (selector.contains(std::string(key))) return Invalid("{} is given twice", Quoted(key));
    selector[std::string(key)] = *value;
    return Ok();
  }

  // `old` is the reservation that is replaced, and is empty if there is none.
  Status SetTimes(const v1::Reservation& old) {
    const Time now = WallNow();
    const Result<Time> start = ReadStart(FromMicros(old.start_time_us()), now);
    RETURN_IF_ERROR(AsUsageError(Within("--start", start.status())));
    // The server's clock decides when "now" is.
    request_.set_start_time_us(*start == now ? 0 : Micros(*start));
    request_.set_end_time_us(old.end_time_us());
    return end_.empty() ? Ok() : AsUsageError(Within("--end", SetEnd(*start, now)));
  }

  Result<Time> ReadStart(Time old_start, Time now) const {
    if (start_.empty()) return old_start;
    // Whoever repeats "9:00" for a reservation that began at 9:00 does not mean tomorrow.
    const Result<Period> past = ParsePastPeriod(start_, now);
    if (replace_ && past.ok() && past->begin == std::chrono::floor<std::chrono::seconds>(old_start))
      return old_start;
    return ParseFutureTime(start_, now);
  }

  Status SetEnd(Time start, Time now) {
    ASSIGN_OR_RETURN(const Period end, ParseEndPeriod(end_, start_, start, now));
    // "in 2h" counts from now, and "2h" from the start.
    const bool is_length = end.is_relative && !Lower(Trim(end_)).starts_with("in ");
    request_.set_duration_ms(is_length ? Millis(end.begin - now) : 0);
    request_.set_end_time_us(is_length ? 0 : Micros(end.begin));
    return Ok();
  }

  v1::ReserveRequest request_;
  std::string start_;
  std::string end_;
  uint32_t count_ = 0;
  bool all_nodes_ = false;
  bool maintenance_ = false;
  bool replace_ = false;
  bool dry_run_ = false;
};

class ReservationsCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "reservations [NAME] [flags]",
            .about =
                "Lists the reservations and maintenance windows that have not ended, and the\n"
                "running jobs that each may stop. With a name, it also lists all of its nodes.",
            .examples = "berth reservations\nberth reservations firmware"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    v1::ListReservationsRequest request;
    const bool is_one = !flags.operands.empty();
    if (is_one) RETURN_IF_ERROR(TakeReservationName(flags, *request.mutable_name()));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const auto list, client.ListReservations(request));
    if (PrintedAsJson(list)) return 0;
    if (list.reservations().empty()) {
      PrintNote("there are no reservations");
      return 0;
    }
    PrintOverview(list);
    for (const v1::ReservationOutlook& outlook : list.reservations()) {
      const v1::Reservation& one = outlook.reservation();
      if (is_one && one.nodes_size() > kReservedNodesNamed)
        Print(fmt::format("\nIts nodes: {}\n", fmt::join(one.nodes(), " ")));
      if (!outlook.jobs().empty()) Print(fmt::format("\nThe {} may stop:\n", TitleOf(one)));
      PrintHitJobs(outlook);
      WarnOfOverrun(outlook);
    }
    return 0;
  }

 private:
  static void PrintOverview(const v1::ListReservationsResponse& list) {
    Table table({"NAME", "START", "END", "NODES", "FOR", "MAY STOP", "BY", "REASON"});
    for (const v1::ReservationOutlook& outlook : list.reservations()) {
      const v1::Reservation& one = outlook.reservation();
      table.Add({one.name(), FormatTime(FromMicros(one.start_time_us())),
                 FormatTime(FromMicros(one.end_time_us())), DescribeReservedNodes(one),
                 DescribeReservedFor(one), DescribeHitCount(outlook), one.author(), one.reason()});
    }
    table.Print();
  }
};

class UnreserveCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "unreserve NAME [flags]",
            .about =
                "Removes a reservation or a maintenance window, before or after its start. Jobs\n"
                "that run in it go on, and those that wait for it may then run on any node.",
            .examples = "berth unreserve firmware"};
  }

  Options options() override { return Join({{JsonOption()}, ServerOptions()}); }

  Result<int> Run(const Flags& flags) override {
    v1::UnreserveRequest request;
    RETURN_IF_ERROR(TakeReservationName(flags, *request.mutable_name()));
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::UnreserveResponse removed, client.Unreserve(request));
    if (PrintedAsJson(removed)) return 0;
    PrintNote("removed the " + TitleOf(removed.reservation()) +
              DescribeReleasedJobs(removed.released_jobs()));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> MakeReserve() { return std::make_unique<ReserveCommand>(); }
std::unique_ptr<Command> MakeReservations() { return std::make_unique<ReservationsCommand>(); }
std::unique_ptr<Command> MakeUnreserve() { return std::make_unique<UnreserveCommand>(); }

}  // namespace berth::cli
