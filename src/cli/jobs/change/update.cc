// `berth update`.
#include "base/ids.h"
#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "jobfile/job_options.h"
#include "jobfile/start_options.h"
#include "model/validation/names.h"
#include "model/window_rules.h"

namespace berth::cli {
namespace {

Result<int64_t> ParseBeginMicros(std::string_view text) {
  const Time now = WallNow();
  ASSIGN_OR_RETURN(const Begin begin, ParseBegin(text, now));
  return Micros(begin.delay != Duration() ? now + begin.delay : begin.time);
}

class Update final : public ClientCommand {
 public:
  Manual manual() const override {
    return {.usage = "update ID [flags]",
            .about =
                "Changes a job that waits, or the waiting members of an array. It keeps its place. "
                "A job\n"
                "that is running on a host can only be given more time, by an administrator.",
            .examples = "berth update 4812 --time 4h --memory 32G\nberth update 4813 --at-once 50"};
  }

  Options options() override {
    v1::JobUpdate& update = *request_.mutable_update();
    const Options own = {
        {"time", "TIME", "The whole time limit; 0 for none.",
         Parsed(ParseMillis, [&](int64_t millis) { update.set_time_limit_ms(millis); }), "-t"},
        {"cpus", "N", "Such as 4 or 0.5.",
         Positive(ParseCpus, [&](int64_t millis) { update.set_cpu_millis(millis); }), "-c"},
        {"memory", "SIZE", "Such as 4G.",
         Positive(ParseMemory, [&](int64_t bytes) { update.set_memory_bytes(bytes); }), "--mem"},
        {"gpus", "N", "Whole GPUs, or a fraction of one.",
         [&](std::string_view text) {
           const Result<int64_t> millis = ParseCpus(text);
           if (millis.ok()) update.set_gpu_millis(*millis);
           return millis.ok() ? Ok()
                              : Invalid("{} is not a number of GPUs; their model cannot be changed",
                                        Quoted(text));
         }},
        {"queue", "QUEUE", "Moves it there.",
         Checked(ValidateQueueName, [&](auto name) { update.set_queue(name); })},
        {"at-once", "N", "The cap of an array; 0 for none.",
         Parsed(Between(0, limits::kArraySize), [&](int64_t n) { update.set_at_once(n); })},
        {"begin", "TIME", "It does not start before then; 'now' for at once.",
         Parsed(ParseBeginMicros, [&](int64_t micros) { update.set_begin_time_us(micros); })},
        {"reservation", "NAME", "Moves it into this reservation, or with 'none' out of its own.",
         Checked(ValidateIdentifier,
                 [&](std::string_view name) {
                   update.set_reservation(name == kNoReservation ? "" : std::string(name));
                 })},
        JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.size() != 1) return UsageError("name one job");
    RETURN_IF_ERROR(AsUsageError(ParseJobId(flags.operands[0]).status()));
    if (request_.update().ByteSizeLong() == 0)
      return UsageError("say what to change, as with --time");
    request_.set_id(flags.operands[0]);
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const auto response, client.UpdateJob(request_));
    if (response.has_warning()) PrintNote("warning: " + response.warning());
    if (!PrintedAsJson(response)) PrintNote("updated " + Plural(response.updated(), "job"));
    return 0;
  }

 private:
  v1::UpdateJobRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeUpdate() { return std::make_unique<Update>(); }

}  // namespace berth::cli
