#include "jobfile/schedule_options.h"

#include "text/cron.h"
#include "text/time_zones.h"

namespace berth {
namespace {

// Checks a cron line, and returns it with its time zone.
Result<std::string> ParseEvery(std::string_view text) {
  ASSIGN_OR_RETURN(const Cron cron, Cron::Parse(text));
  if (Cron::NamesZone(text)) return Cron::InZone(cron.line(), cron.zone_name());
  if (const std::optional<std::string> zone = LocalZoneName())
    return Cron::InZone(cron.line(), *zone);
  return Invalid("this machine's time zone has no known name; name one, as in '{}'",
                 Cron::InZone(cron.line(), "Europe/Berlin"));
}

}  // namespace

Options ScheduleOptions(JobDraft& draft) {
  return {{"every", "CRON",
           "Makes a schedule that submits it at these times: @daily, '30 6 * * mon-fri' or "
           "'CRON_TZ=Europe/Berlin 0 22 * * *'.",
           Parsed(ParseEvery, [&](const std::string& line) { draft.spec.set_every(line); })}};
}

}  // namespace berth
