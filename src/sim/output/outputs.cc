#include "sim/output/outputs.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/quantity.h"
#include "sim/output/chart.h"
#include "text/csv.h"
#include "text/proto_json/native.h"

namespace berth::sim {
namespace {

// In the order of JobOutcome::State.
constexpr std::array<std::string_view, 5> kStates = {"unsubmitted", "queued", "running",
                                                     "succeeded", "refused"};

std::string JobsCsv(const Workload& workload, const Outcome& outcome) {
  std::string csv =
      "name,index,queue,members,cpus,memory_bytes,gpus,state,preemptions,node,submit_seconds,start_"
      "seconds,end_seconds\n";
  std::string batch_name;
  std::string batch_facts;
  for (const JobOutcome& job : outcome.jobs) {
    if (job.index == 0) {
      const JobBatch& batch = workload.batches[job.batch];
      const v1::Resources& size = batch.spec->resources();
      batch_name = CsvCell(batch.name);
      batch_facts = fmt::format(
          "{},{},{},{},{}", batch.spec->queue(), std::max(batch.spec->gang().size(), 1U),
          FormatCpus(size.cpu_millis()), size.memory_bytes(), FormatCpus(size.gpu_millis()));
    }
    const auto time = [](bool known, Duration when) {
      return known ? fmt::format("{}", Seconds(when)) : "";
    };
    const bool started = WaitSeconds(job).has_value();
    fmt::format_to(std::back_inserter(csv), "{},{},{},{},{},{},{},{},{}\n", batch_name, job.index,
                   batch_facts, kStates.at(static_cast<size_t>(job.state)), job.preemptions,
                   started ? FullName(workload.nodes[job.node]) : "",
                   time(job.state != JobOutcome::State::kUnsubmitted, job.submitted),
                   time(started, job.started),
                   time(job.state == JobOutcome::State::kSucceeded, job.ended));
  }
  return csv;
}

std::string SharesCsv(const Outcome& outcome) {
  std::string csv = "time_seconds,queue,share,fair_share\n";
  for (const Sample& sample : outcome.samples) {
    for (size_t at = 0; at < outcome.queues.size(); ++at) {
      fmt::format_to(std::back_inserter(csv), "{},{},{:.6f},{:.6f}\n", Seconds(sample.time),
                     outcome.queues[at], sample.queues[at].share, sample.queues[at].fair_share);
    }
  }
  return csv;
}

struct Unit {
  static Unit For(double most_seconds) {
    for (const Unit unit : {Unit{"days", 86400}, Unit{"hours", 3600}, Unit{"minutes", 60}}) {
      if (most_seconds >= 3 * unit.seconds) return unit;
    }
    return {"seconds", 1};
  }

  std::string_view name;
  double seconds;
};

class TimeChart {
 public:
  TimeChart(const Outcome& outcome, std::string title, std::string y_label)
      : outcome_(outcome),
        unit_(Unit::For(Seconds(outcome.end - outcome.start))),
        chart_{std::move(title), fmt::format("{} since the first submission", unit_.name),
               std::move(y_label)} {}

  template <class Value>
  TimeChart& Add(Chart::Line line, Value value) {
    for (const Sample& sample : outcome_.samples) {
      line.points.emplace_back(Seconds(sample.time - outcome_.start) / unit_.seconds,
                               value(sample));
    }
    chart_.lines.push_back(std::move(line));
    return *this;
  }
  std::string ToSvg() const { return chart_.ToSvg(); }

 private:
  const Outcome& outcome_;
  Unit unit_;
  Chart chart_;
};

std::string UtilisationChart(const Outcome& outcome) {
  using Fractions = v1::SimulationSummary::Fractions;
  const auto percent = [&](double (Fractions::*part)() const) {
    return [&, part](const Sample& sample) {
      return 100 * (FractionsOf(sample.allocated, outcome.capacity).*part)();
    };
  };
  TimeChart chart(outcome, "Utilisation", "% allocated");
  chart.Add({.name = "memory", .colour = 1}, percent(&Fractions::memory))
      .Add({.name = "CPUs"}, percent(&Fractions::cpu));
  if (outcome.capacity.gpu_millis > 0)
    chart.Add({.name = "GPUs", .colour = 2}, percent(&Fractions::gpu));
  return chart.ToSvg();
}

std::string SharesChart(const Outcome& outcome, const v1::SimulationSummary& summary) {
  std::vector<int> largest(outcome.queues.size());
  std::iota(largest.begin(), largest.end(), 0);
  std::ranges::stable_sort(largest, std::greater(),
                           [&](int at) { return summary.queues(at).mean_share(); });
  const bool all = largest.size() <= Chart::kColours;
  largest.resize(std::min(largest.size(), Chart::kColours));
  TimeChart chart(
      outcome,
      fmt::format("Shares of {}queues, and their fair shares (dashed)", all ? "" : "the largest "),
      "% of the nodes");
  for (size_t colour = 0; colour < largest.size(); ++colour) {
    const int at = largest[colour];
    chart.Add({.name = outcome.queues[at], .colour = colour},
              [&](const Sample& sample) { return 100 * sample.queues[at].share; });
    chart.Add({.colour = colour, .dashed = true},
              [&](const Sample& sample) { return 100 * sample.queues[at].fair_share; });
  }
  return chart.ToSvg();
}

std::string WaitsChart(const Outcome& outcome) {
  constexpr size_t kPoints = 500;
  std::vector<double> waits;
  for (const JobOutcome& job : outcome.jobs) {
    if (const auto wait = WaitSeconds(job)) waits.push_back(*wait);
  }
  std::ranges::sort(waits);
  const Unit unit = Unit::For(waits.empty() ? 0 : waits.back());
  Chart::Line line;
  for (size_t point = 0; point <= kPoints && !waits.empty(); ++point) {
    line.points.emplace_back(waits[(waits.size() - 1) * point / kPoints] / unit.seconds,
                             100.0 * static_cast<double>(point) / kPoints);
  }
  return Chart{"Waits", std::string(unit.name), "% of jobs that waited no longer", {line}}.ToSvg();
}

}  // namespace

std::map<std::string, std::string> MakeOutputs(const Workload& workload, const Outcome& outcome,
                                               const v1::SimulationSummary& summary) {
  const auto queued = [](const Sample& sample) { return static_cast<double>(sample.queued); };
  std::map<std::string, std::string> files;
  files["summary.json"] = ToJson(summary) + "\n";
  files["jobs.csv"] = JobsCsv(workload, outcome);
  files["shares.csv"] = SharesCsv(outcome);
  files["utilisation.svg"] = UtilisationChart(outcome);
  files["shares.svg"] = SharesChart(outcome, summary);
  files["queued.svg"] = TimeChart(outcome, "Queued jobs", "jobs, counting each member of a gang")
                            .Add({}, queued)
                            .ToSvg();
  files["waits.svg"] = WaitsChart(outcome);
  return files;
}

}  // namespace berth::sim
