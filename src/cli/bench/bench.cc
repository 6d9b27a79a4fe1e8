// `berth bench`.
#include <thread>

#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "cli/bench/cluster_bench.h"
#include "cli/bench/hadoop_bench.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "text/proto_json/dialects.h"

namespace berth::cli {
namespace {

using hadoop::Benchmark;

constexpr std::string_view kClusterBenchmark = "cluster";
constexpr int64_t kMaxBenchJobs = 1'000'000;
constexpr Duration kCancelPause = std::chrono::milliseconds(200);

template <class Pairs, class Spell = std::identity>
std::string JsonObject(const Pairs& pairs, Spell spell = {}) {
  std::vector<std::string> members;
  members.reserve(pairs.size());
  for (const auto& [name, value] : pairs)
    members.push_back(fmt::format("{}:{}", JsonString(name), spell(value)));
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

class Bench final : public ClientCommand {
 public:
  Bench() {
    about_ =
        "Measures the cluster with jobs that do nothing: how soon one starts, and how many are\n"
        "submitted and run in a second. They ask for a CPU each, and compete with other work.\n"
        "With a name, it runs that one of Hadoop's own benchmarks on the NodeManagers.\n"
        "The defaults are:";
    for (const Benchmark& benchmark : all_) {
      about_ += fmt::format("\n  {:<10}", benchmark.name);
      for (const auto& [name, usual] : benchmark.parameters)
        if (!usual.empty()) about_ += fmt::format(" --{} {}", name, usual);
    }
  }

  Manual manual() const override {
    return {.usage = "bench [flags]\nbench mrbench|nnbench|terasort|testdfsio [flags]",
            .about = about_,
            .examples =
                "berth bench\nberth bench --jobs 100000 --pool cpu\n"
                "berth bench testdfsio --files 4 --bytes 100M --json"};
  }

  Options options() override {
    const auto number = [this](const char* name, const char* help, int64_t least = 1) {
      return Option{name, "N", help, [this, name, least](std::string_view digits) {
                      ASSIGN_OR_RETURN(const int64_t value, ParseCount(digits));
                      values_[name] = std::to_string(value);
                      return value >= least ? Ok() : Invalid("it must be at least {}", least);
                    }};
    };
    const auto text = [this](const char* name) {
      return [this, name](std::string_view value) { return Store(values_[name])(value); };
    };
    const Options own = {
        number("jobs", "How many jobs, all at once."),
        number("runs", "How many jobs, one after another."),
        number("maps", "Map tasks."),
        number("reduces", "Reduce tasks."),
        number("lines", "Of the input."),
        number("rows", "Of 100 bytes each."),
        number("files", "For nnbench, of each map."),
        number("bytes", "Of each file, such as 100M.", 0),
        number("replication", "Of each file."),
        number("delay", "Seconds until the maps start together.", 0),
        {"operation", "NAME",
         "write or read; for nnbench create_write, open_read, rename or delete.",
         text("operation")},
        {"pool", "POOL", "For the cluster's jobs. Default: any.", text("pool")},
        {"image", "IMAGE", "For the cluster's jobs; it needs the program true.", text("image")},
        {"folder", "PATH", "For its data, in Hadoop's file system. Default: /benchmarks.",
         Store(folder_)},
        {"queue", "QUEUE", "Default: \"default\", or that of Hadoop's site files.", Store(queue_)},
        {"hadoop-home", "DIR", "Default: HADOOP_HOME, or else the server's.", Store(home_)},
        JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    const auto benchmark = std::ranges::find(
        all_, flags.operands.empty() ? kClusterBenchmark : flags.operands[0], &Benchmark::name);
    if (benchmark == all_.end() || flags.operands.size() > 1)
      return UsageError("name one of cluster, mrbench, nnbench, terasort and testdfsio");
    for (const auto& [name, value] : values_) {
      if (std::ranges::count(benchmark->parameters, name, &Benchmark::Parameter::name) == 0)
        return UsageError(fmt::format("--{} is not for {}", name, benchmark->name));
    }
    for (const auto& [name, usual] : benchmark->parameters) values_.emplace(name, usual);
    RETURN_IF_ERROR(benchmark->name == kClusterBenchmark ? RunClusterBenchmark()
                                                         : RunHadoopBenchmark(*benchmark));
    return 0;
  }

 private:
  static std::vector<Benchmark> AllBenchmarks() {
    std::vector<Benchmark> all = {
        {.name = kClusterBenchmark,
         .parameters = {{"jobs", "5000"}, {"runs", "20"}, {"pool", ""}, {"image", ""}}}};
    std::ranges::copy(hadoop::Benchmarks(), std::back_inserter(all));
    return all;
  }

  Status RunClusterBenchmark() {
    if (!home_.empty() || folder_ != kDefaultFolder)
      return UsageError("--folder and --hadoop-home are only for Hadoop's benchmarks");
    ClusterBench bench;
    ASSIGN_OR_RETURN(bench.runs, ParseCount(values_["runs"]));
    ASSIGN_OR_RETURN(bench.jobs, ParseCount(values_["jobs"]));
    if (std::max(bench.runs, bench.jobs) > kMaxBenchJobs)
      return UsageError(fmt::format("--jobs and --runs can be at most {}", kMaxBenchJobs));
    bench.spec.set_queue(queue_);
    bench.spec.set_job_set("bench-" + RandomHex(4));
    bench.spec.set_directory("/");
    bench.spec.mutable_constraints()->set_pool(values_["pool"]);
    bench.spec.add_main()->add_command("true");
    bench.spec.mutable_main(0)->set_image(values_["image"]);

    const SteadyTime start = SteadyNow();
    ASSIGN_OR_RETURN(const ClusterBenchResult figures, MeasureUntilStopped(bench));
    Table table;
    hadoop::BenchmarkResults findings;
    const auto add = [&](const std::string& key, const char* label, const auto& times) {
      const double median = static_cast<double>(times[times.size() / 2].count()) / 1000;
      const double most = static_cast<double>(times.back().count()) / 1000;
      findings.results.emplace_back(key + "_median_ms", median);
      findings.results.emplace_back(key + "_most_ms", most);
      table.AddField(label, fmt::format("{:.1f} ms; the slowest {:.1f} ms", median, most));
    };
    add("acknowledged", "One job acknowledged", figures.acknowledged);
    add("started", "  started", figures.started);
    add("ended", "  known to have ended", figures.ended);
    findings.results.emplace_back("submits_per_second", figures.submits_per_second);
    findings.results.emplace_back("jobs_per_second", figures.jobs_per_second);
    table.AddField("Submit rate", fmt::format("{:.0f} jobs a second", figures.submits_per_second));
    table.AddField("Throughput", fmt::format("{:.0f} jobs a second", figures.jobs_per_second));
    json() ? PrintJson(kClusterBenchmark, SteadyNow() - start, findings) : table.Print();
    return Ok();
  }

  // Runs the benchmark on a thread, and waits for its end or a signal. If it fails or is
  // interrupted, its jobs are cancelled.
  Result<ClusterBenchResult> MeasureUntilStopped(const ClusterBench& bench) {
    ASSIGN_OR_RETURN(Client measuring, Connect());
    ASSIGN_OR_RETURN(Client client, Connect());
    RETURN_IF_ERROR(measuring.GetStatus().status());
    PrintNote(fmt::format("its jobs are in the job set {}", bench.spec.job_set()));
    Result<ClusterBenchResult> figures;
    std::atomic<bool> stopping = false;
    std::thread thread([&] {
      figures = Measure(bench, measuring, stopping);
      stop_.Raise(Ok());
    });
    v1::CancelRequest cancel;
    cancel.mutable_selection()->set_job_set(bench.spec.job_set());
    std::optional<StopSignal::Cause> cause = stop_.Await();
    // After a signal, keep cancelling until the thread has finished: a submit may still be in
    // flight.
    for (; !cause || cause->signal != 0; cause = stop_.Await(kCancelPause)) {
      stopping = true;
      client.Cancel(cancel).IgnoreError();
    }
    thread.join();
    if (figures.ok()) return figures;
    RETURN_IF_ERROR(client.Cancel(cancel).status());
    return stopping ? Error(Code::kCancelled, "stopped, and its jobs are cancelled") : figures;
  }

  Status RunHadoopBenchmark(const Benchmark& benchmark) {
    if (folder_.empty() || folder_.starts_with('-')) return UsageError("--folder: it needs a path");
    const auto steps = benchmark.plan(values_, folder_);
    if (!steps.ok()) return AsUsageError(steps.status());
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const HadoopBenchResult figures,
                     Measure(HadoopBench{*steps, home_, queue_}, client, stop_));
    Table table;
    table.AddField(std::string(benchmark.name), fmt::format("{:.1f} s", Seconds(figures.taken)));
    for (const auto& [name, value] : figures.findings.results)
      table.AddField(name, fmt::to_string(value));
    for (const auto& [name, count] : figures.findings.counters)
      table.AddField("  " + name, std::to_string(count));
    json() ? PrintJson(benchmark.name, figures.taken, figures.findings) : table.Print();
    return Ok();
  }

  void PrintJson(std::string_view name, Duration taken,
                 const hadoop::BenchmarkResults& findings) const {
    Print(fmt::format(
        R"({{"benchmark":{},"parameters":{},"seconds":{:.3f},"results":{},"counters":{}}})"
        "\n",
        JsonString(name), JsonObject(values_, JsonString), Seconds(taken),
        JsonObject(findings.results), JsonObject(findings.counters)));
  }

  static constexpr const char* kDefaultFolder = "/benchmarks";

  StopSignal stop_;
  std::vector<Benchmark> all_ = AllBenchmarks();
  std::string about_;
  Benchmark::Values values_;
  std::string folder_ = kDefaultFolder;
  std::string queue_;
  std::string home_;
};

}  // namespace

std::unique_ptr<Command> MakeBench() { return std::make_unique<Bench>(); }

}  // namespace berth::cli
