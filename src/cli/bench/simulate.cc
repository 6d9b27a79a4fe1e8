// `berth simulate`.
#include <fcntl.h>

#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/job_text.h"
#include "cli/output/progress_bar.h"
#include "daemon/policy_flags.h"
#include "model/jobs/topology.h"
#include "sim/input/inputs.h"
#include "sim/output/outputs.h"
#include "text/proto_json/native.h"

namespace berth::cli {
namespace {

using Summary = v1::SimulationSummary;

constexpr Duration kRedrawPause = std::chrono::milliseconds(100);

std::string FormatSeconds(double seconds) {
  return FormatDuration(
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
}

std::string Describe(const Summary::Fractions& fractions) {
  return fmt::format(
      "CPUs {:.1f}%, memory {:.1f}%{}", 100 * fractions.cpu(), 100 * fractions.memory(),
      fractions.gpu() > 0 ? fmt::format(", GPUs {:.1f}%", 100 * fractions.gpu()) : "");
}

void PrintSummary(const Summary& summary, bool filled) {
  const int64_t left = summary.jobs() - summary.succeeded() - summary.refused();
  const Summary::Waits& waits = summary.waits();
  Table facts;
  facts.AddField("Nodes", std::to_string(summary.nodes()));
  if (filled) {
    facts.AddField("Jobs", fmt::format("{}: {} placed, {} refused", summary.jobs(),
                                       summary.started(), summary.refused()));
    facts.AddField("Allocated", Describe(summary.allocated_at_end()));
    return facts.Print();
  }
  facts.AddField("Jobs", fmt::format("{}: {} succeeded, {} refused, {} unfinished", summary.jobs(),
                                     summary.succeeded(), summary.refused(), left));
  facts.AddField("Span", FormatSeconds(summary.span_seconds()));
  facts.AddField(
      "Waits",
      fmt::format("mean {}, median {}, 99th percentile {}, longest {}",
                  FormatSeconds(waits.mean_seconds()), FormatSeconds(waits.median_seconds()),
                  FormatSeconds(waits.p99_seconds()), FormatSeconds(waits.longest_seconds())));
  facts.AddField("Bounded slowdown", fmt::format("mean {:.1f}", summary.mean_bounded_slowdown()));
  facts.AddField("Utilisation", Describe(summary.utilisation()));
  facts.AddField("Fairness error",
                 fmt::format("{:.1f}% of the nodes", 100 * summary.fairness_error()));
  facts.AddField("Preempted",
                 fmt::format("{}, losing {:.1f} CPU hours", Plural(summary.preemptions(), "job"),
                             summary.preempted_cpu_seconds() / 3600));
  std::string label = "Domains";
  for (const Summary::OfLevel& level : summary.levels()) {
    facts.AddField(
        std::exchange(label, ""),
        fmt::format("{} of {} for {}, which is {} beyond the least possible", level.domains(),
                    level.label(), Plural(level.gangs(), "gang"), level.excess_domains()));
  }
  if (summary.has_estimates()) {
    const Summary::Estimates& estimates = summary.estimates();
    facts.AddField("Estimates",
                   fmt::format("{} of {} within their range, of median width {}",
                               Percent(estimates.within_range()), Plural(estimates.jobs(), "start"),
                               FormatSeconds(estimates.median_width_seconds())));
  }
  for (const Summary::OfReservation& one : summary.reservations()) {
    facts.AddField(
        "Reservation " + one.name(),
        fmt::format(
            "{} did {:.1f} CPU hours before it; {} stopped, losing {:.1f}; {} left at its start",
            Plural(one.nodes(), "node"), one.cpu_seconds_before() / 3600,
            Plural(one.preempted_runs(), "run"), one.preempted_cpu_seconds() / 3600,
            one.runs_at_start()));
  }
  facts.Print();

  Table queues(
      {"QUEUE", "JOBS", "MEAN WAIT", "LONGEST WAIT", "PREEMPTED", "MEAN SHARE", "FAIR SHARE"});
  for (const Summary::OfQueue& queue : summary.queues()) {
    queues.Add({queue.name(), std::to_string(queue.jobs()),
                FormatSeconds(queue.waits().mean_seconds()),
                FormatSeconds(queue.waits().longest_seconds()), std::to_string(queue.preemptions()),
                Percent(queue.mean_share()), Percent(queue.mean_fair_share())});
  }
  Print("\n");
  queues.Print();
}

Result<int64_t> ParsePercent(std::string_view text) {
  return ParseIntegerBetween(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)), 1, 1000);
}

class Simulate final : public Command {
 public:
  Manual manual() const override {
    return {.usage = "simulate FILE... [flags]",
            .about =
                "Runs the real scheduler on a virtual clock, and prints a summary. It needs no "
                "server,\n"
                "and equal input gives equal output. The files are Armada's simulator files "
                "(clusters, a\n"
                "workload, and perhaps a scheduling config), a log in the Standard Workload "
                "Format, or the\n"
                "lists of nodes and pods of Alibaba's GPU trace.",
            .examples =
                "berth simulate cluster.yaml workload.yaml --output results\n"
                "berth simulate KTH-SP2.swf\n"
                "berth simulate nodes.csv pods.csv --fill 130"};
  }

  Options options() override {
    const Options own = {
        {"output", "DIR", "Writes summary.json, jobs.csv, shares.csv and SVG charts there.",
         Store(output_), "-o"},
        {"seed", "N", "For random run times and --fill. Default: the workload's, or 1.",
         Store(seed_, Between(0, INT64_MAX))},
        {"until", "TIME", "Stops so long after the first submission.",
         Store(until_, ParseDuration)},
        {"nodes", "N", "The processors for a log. Default: its MaxProcs.",
         Store(nodes_, Between(1, sim::kMaxProcessors))},
        {"ignore-limits", "",
         "Does not tell the scheduler the jobs' time limits. Runs are still cut at them.",
         Store(ignore_limits_)},
        {"ignore-reservations", "",
         "Measures the nodes of reservations, but does not reserve them.",
         Store(ignore_reservations_)},
        {"estimates", "", "Also measures how good the start estimates are.", Store(estimates_)},
        {"prefer", "KEY[,KEY...]", "As for 'berth submit', for every gang.",
         Store(prefer_, ParseLevels)},
        {"prefer-wait", "TIME", "The longest wait for --prefer. Default: 10m.",
         Store(prefer_wait_, ParsePreferWait)},
        {"count-domains", "KEY[,KEY...]",
         "Counts the domains that gangs get, without changing where they go. Default: the labels "
         "of --topology, or else of --prefer.",
         Store(counted_levels_, ParseLevels)},
        {"fill", "PERCENT",
         "Tests packing: offers the jobs in random order until they have asked for so much of the "
         "GPUs. Each starts at once or is refused, and none ends.",
         Store(fill_, ParsePercent)},
        {"json", "", "Prints the summary as JSON.", Store(json_)}};
    return Join({own, PolicyOptions(checked_)});
  }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.empty()) return UsageError("name the files with the nodes and the jobs");
    if (fill_ && until_) return UsageError("--until has no meaning with --fill");
    ASSIGN_OR_RETURN(sim::Workload workload, Read(flags.operands));
    RETURN_IF_ERROR(flags.ApplyTo(PolicyOptions(workload.policy)));
    if (seed_) workload.seed = *seed_;
    workload.asks_for_estimates = estimates_;
    workload.ignores_reservations = ignore_reservations_;
    if (ignore_reservations_ && workload.reservations.empty())
      workload.warnings.emplace_back("--ignore-reservations has no effect, because there are none");
    if (ignore_limits_) sim::IgnoreTimeLimits(workload);
    RETURN_IF_ERROR(ApplyLevels(workload));
    for (const std::string& warning : workload.warnings) PrintNote("warning: " + warning);
    std::error_code error;
    if (!output_.empty()) std::filesystem::create_directories(output_, error);
    if (error) return Invalid("cannot make the folder {}: {}", output_, error.message());

    ASSIGN_OR_RETURN(const sim::Outcome outcome, RunSimulation(workload));
    for (const std::string& warning : outcome.warnings) PrintNote("warning: " + warning);
    const Summary summary = sim::Summarize(workload, outcome);
    if (json_) Print(ToJson(summary) + "\n");
    if (!json_) PrintSummary(summary, fill_.has_value());
    if (output_.empty()) return 0;
    for (const auto& [name, content] : sim::MakeOutputs(workload, outcome, summary)) {
      const Path path = Path(output_) / name;
      ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
      if (!WriteAll(file.get(), content)) return SystemError("cannot write " + path.string());
    }
    return 0;
  }

 private:
  Result<sim::Workload> Read(const std::vector<std::string>& names) const {
    std::vector<sim::InputFile> files;
    for (const std::string& name : names) {
      ASSIGN_OR_RETURN(std::string bytes, ReadFile(name, sim::kMaxFileBytes));
      files.push_back({name, std::move(bytes)});
    }
    return sim::ReadWorkload(files, nodes_);
  }

  Status ApplyLevels(sim::Workload& workload) const {
    const std::vector<std::string>& topology = workload.policy.topology;
    for (const std::vector<std::string>* keys : {&prefer_, &topology, &counted_levels_}) {
      if (!keys->empty()) workload.counted_levels = *keys;
      for (const std::string& key : *keys) {
        const auto has_key = [&](const v1::NodeSpec& node) { return node.labels().contains(key); };
        if (std::ranges::none_of(workload.nodes, has_key))
          return Invalid("no node has the label {}", Quoted(key));
      }
    }
    v1::Gang preference;
    preference.mutable_preferred_labels()->Add(prefer_.begin(), prefer_.end());
    if (prefer_wait_) preference.set_prefer_wait_ms(Millis(*prefer_wait_));
    RETURN_IF_ERROR(ValidatePreference(preference));
    if (!prefer_.empty()) sim::AddPreference(preference, workload);
    return Ok();
  }

  Result<sim::Outcome> RunSimulation(sim::Workload& workload) const {
    const ProgressBar bar(/*wanted=*/true);
    SteadyTime due;
    const auto progress = [&](int64_t done, int64_t all) {
      if (!bar.is_shown() || SteadyNow() < due) return;
      due = SteadyNow() + kRedrawPause;
      bar.Draw(done, all, "jobs");
    };
    return fill_ ? sim::Fill(workload, static_cast<double>(*fill_) / 100, progress)
                 : sim::Simulate(workload, until_, progress);
  }

  std::string output_;
  std::optional<int64_t> seed_;
  std::optional<Duration> until_;
  std::optional<int64_t> nodes_;
  std::optional<int64_t> fill_;
  std::vector<std::string> prefer_;
  std::optional<Duration> prefer_wait_;
  std::vector<std::string> counted_levels_;
  bool ignore_limits_ = false;
  bool ignore_reservations_ = false;
  bool estimates_ = false;
  bool json_ = false;
  Policy checked_;  // Flags are applied to this policy only to report their errors early.
};

}  // namespace

std::unique_ptr<Command> MakeSimulate() { return std::make_unique<Simulate>(); }

}  // namespace berth::cli
