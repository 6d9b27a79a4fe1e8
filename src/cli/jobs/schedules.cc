// `berth schedules` and `berth unschedule`.
#include "cli/jobs/schedules.h"

#include <fmt/ranges.h>

#include "base/strings.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "jobfile/job_options.h"
#include "model/validation/names.h"
#include "text/time_zones.h"

namespace berth::cli {
namespace {

constexpr size_t kScheduleCommandBytes = 30;

// Times are shown in the schedule's zone, so that they match its cron line.
std::string TimeInScheduleZone(const v1::Schedule& schedule, int64_t time_us) {
  const Result<absl::TimeZone> zone = LoadNamedZone(schedule.time_zone());
  if (!zone.ok()) return FormatRfc3339(FromMicros(time_us));
  return absl::FormatTime("%Y-%m-%d %H:%M", absl::FromUnixMicros(time_us), *zone);
}

Cell LastFiringCell(const v1::Schedule& schedule) {
  if (!schedule.has_last_firing()) return "";
  const v1::Firing& firing = schedule.last_firing();
  std::string when = TimeInScheduleZone(schedule, firing.fire_time_us());
  const Duration delay(firing.fire_time_us() - firing.due_time_us());
  if (delay >= std::chrono::minutes(1)) when += fmt::format(" ({} late)", FormatDuration(delay));
  if (firing.outcome() == v1::FIRING_OUTCOME_SKIPPED)
    return {fmt::format("{} skipped: {}", when, firing.reason()), Colour::kYellow};
  if (firing.outcome() == v1::FIRING_OUTCOME_REFUSED)
    return {fmt::format("{} refused: {}", when, firing.reason()), Colour::kRed};
  if (schedule.first_job() == schedule.last_job())
    return fmt::format("{} job {}", when, schedule.first_job());
  return fmt::format("{} jobs {} to {}", when, schedule.first_job(), schedule.last_job());
}

class SchedulesCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "schedules [flags]",
            .about =
                "Lists the schedules that 'berth submit --every' has made, with the outcome of\n"
                "each one's last firing. Times are in the schedule's time zone.",
            .examples = "berth schedules\nberth schedules --all-users"};
  }

  Options options() override {
    const Options own = {{"user", "USER", "That user's schedules. Default: yours.",
                          Checked(ValidateSubject, [this](auto name) { request_.set_user(name); })},
                         {"all-users", "", "All schedules that you may see.", Store(all_users_)},
                         JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    RETURN_IF_ERROR(ExpectNoOperands(flags));
    request_.set_all_users(all_users_);
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::ListSchedulesResponse list, client.ListSchedules(request_));
    if (PrintedAsJson(list)) return 0;
    if (list.schedules().empty()) {
      PrintNote("no schedules; 'berth submit --every' makes one");
      return 0;
    }
    Table table({"NAME", "USER", "QUEUE", "COMMAND", "EVERY", "ZONE", "NEXT", "SUBMITTED",
                 "SKIPPED", "REFUSED", "LAST"});
    for (const v1::Schedule& one : list.schedules()) {
      table.Add({one.name(), one.owner(), fmt::to_string(fmt::join(one.queues(), ",")),
                 Shorten(one.command(), kScheduleCommandBytes), one.cron(), one.time_zone(),
                 TimeInScheduleZone(one, one.next_time_us()), std::to_string(one.submitted()),
                 std::to_string(one.skipped()), std::to_string(one.refused()),
                 LastFiringCell(one)});
    }
    table.Print();
    return 0;
  }

 private:
  v1::ListSchedulesRequest request_;
  bool all_users_ = false;
};

class UnscheduleCommand final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "unschedule NAME [flags]",
            .about = "Removes a schedule. The jobs that it has submitted go on.",
            .examples = "berth unschedule backup\nberth unschedule --user ana backup"};
  }

  Options options() override {
    const Options own = {{"user", "USER", "Whose schedule it is. Default: yours.",
                          Checked(ValidateSubject, [this](auto name) { request_.set_user(name); })},
                         JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.size() != 1) return UsageError("name one schedule; see 'berth schedules'");
    RETURN_IF_ERROR(AsUsageError(ValidateText(flags.operands[0])));
    request_.set_name(flags.operands[0]);
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::Schedule removed, client.Unschedule(request_));
    if (!PrintedAsJson(removed)) PrintNote("removed the schedule " + Quoted(removed.name()));
    return 0;
  }

 private:
  v1::UnscheduleRequest request_;
};

}  // namespace

std::string DescribeNextFiring(const v1::Schedule& schedule) {
  return fmt::format("{} ({})", TimeInScheduleZone(schedule, schedule.next_time_us()),
                     schedule.time_zone());
}

std::unique_ptr<Command> MakeSchedules() { return std::make_unique<SchedulesCommand>(); }
std::unique_ptr<Command> MakeUnschedule() { return std::make_unique<UnscheduleCommand>(); }

}  // namespace berth::cli
