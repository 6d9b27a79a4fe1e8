#include "jobfile/notify_options.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.h"
#include "model/validation/notify_rules.h"

namespace berth {
namespace {

// In the order of v1::NoticeEvent, from 1.
constexpr auto kNoticeWords =
    std::to_array<std::string_view>({"start", "end", "failure", "time-limit"});

// "PERCENT%" or "TIME".
Status SetNearness(v1::Notify& notify, std::string_view text) {
  if (text.ends_with('%')) {
    ASSIGN_OR_RETURN(const int64_t percent,
                     ParseIntegerBetween(text.substr(0, text.size() - 1), 1, 99));
    notify.set_percent(static_cast<uint32_t>(percent));
  } else {
    ASSIGN_OR_RETURN(const int64_t millis, ParseMillis(text));
    notify.set_lead_ms(millis);
  }
  return ValidateNotify(notify);
}

Status AddNoticeEvent(v1::Notify& notify, std::string_view text) {
  const auto [word, nearness] = SplitOnce(text, '@');
  const auto* found = std::ranges::find(kNoticeWords, word);
  if (found == kNoticeWords.end()) {
    return Invalid("{} is not start, end, failure, time-limit or none{}", Quoted(word),
                   Suggestion(word, kNoticeWords));
  }
  const auto event = static_cast<v1::NoticeEvent>(found - kNoticeWords.begin() + 1);
  if (!AsksFor(notify, event)) notify.add_events(event);
  std::ranges::sort(*notify.mutable_events());
  if (event != v1::NOTICE_EVENT_TIME_LIMIT)
    return nearness ? Invalid("only time-limit takes an @") : Ok();
  notify.clear_nearness();
  return nearness ? SetNearness(notify, *nearness) : Ok();
}

Status AddNoticeEvents(v1::JobSpec& spec, std::string_view text) {
  for (const std::string_view part : Split(text, ',')) {
    if (const std::string word = Lower(Trim(part)); word == "none") {
      spec.clear_notify();
    } else {
      RETURN_IF_ERROR(AddNoticeEvent(*spec.mutable_notify(), word));
      spec.mutable_notify()->clear_best_effort();
    }
  }
  return Ok();
}

}  // namespace

Options NotifyOptions(JobDraft& draft) {
  return {{"notify", "EVENT,...",
           "Tells you of its start, end, failure or nearing time-limit. That is at 90% of the "
           "limit, or as in time-limit@80% or time-limit@30m.",
           [&spec = draft.spec](std::string_view text) { return AddNoticeEvents(spec, text); }, "",
           true}};
}

Status ApplyMailType(std::string_view text, v1::JobSpec& spec, std::vector<std::string>& ignored) {
  // A dependency that can never be met cancels the job, which is a failure.
  static const std::map<std::string, std::string_view> events = {
      {"NONE", "none"},
      {"BEGIN", "start"},
      {"END", "end"},
      {"FAIL", "failure"},
      {"INVALID_DEPEND", "failure"},
      {"ALL", "start,end,failure"},
      {"TIME_LIMIT_50", "time-limit@50%"},
      {"TIME_LIMIT_80", "time-limit@80%"},
      {"TIME_LIMIT_90", "time-limit@90%"}};
  const bool best_effort = !spec.has_notify() || spec.notify().best_effort();
  for (const std::string_view type : Split(text, ',')) {
    const auto found = events.find(Upper(type));
    // A job gets only one notice of its time limit.
    if (found == events.end() || (found->second.starts_with("time-limit") &&
                                  AsksFor(spec.notify(), v1::NOTICE_EVENT_TIME_LIMIT))) {
      ignored.push_back("--mail-type=" + Printable(type));
    } else {
      RETURN_IF_ERROR(AddNoticeEvents(spec, found->second));
    }
  }
  if (spec.has_notify()) spec.mutable_notify()->set_best_effort(best_effort);
  return Ok();
}

std::string FormatNotify(const v1::Notify& notify) {
  std::vector<std::string> words;
  for (size_t at = 0; at < kNoticeWords.size(); ++at) {
    if (AsksFor(notify, static_cast<v1::NoticeEvent>(at + 1))) words.emplace_back(kNoticeWords[at]);
  }
  std::string text = fmt::to_string(fmt::join(words, ","));
  if (notify.has_percent()) text += fmt::format("@{}%", notify.percent());
  if (notify.has_lead_ms())
    text += "@" + FormatDuration(std::chrono::milliseconds(notify.lead_ms()));
  return text;
}

}  // namespace berth
