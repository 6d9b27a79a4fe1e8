#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "base/quantity.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "hadoop/benchmarks.h"
#include "net/json_dialects.h"

namespace berth::cli {
namespace {

using hadoop::Benchmark;

constexpr Duration kExitCheck = std::chrono::milliseconds(10);
constexpr size_t kLastLines = 20;

class Bench final : public ClientCommand {
 public:
  Bench() {
    about_ =
        "Runs one of Hadoop's own benchmarks on the NodeManagers, and shows its time and "
        "counters.\nThe defaults are:";
    for (const Benchmark& benchmark : hadoop::Benchmarks()) {
      about_ += fmt::format("\n  {:<10}", benchmark.name);
      for (const auto& [name, usual] : benchmark.parameters)
        about_ += fmt::format(" --{} {}", name, usual);
    }
  }

  Manual manual() const override {
    return {
        .usage = "bench mrbench|nnbench|terasort|testdfsio [flags]",
        .about = about_,
        .examples =
            "berth bench mrbench --runs 5\nberth bench testdfsio --files 4 --bytes 100M --json"};
  }

  Options options() override {
    const auto number = [this](const char* name, const char* help, int64_t least = 1) {
      return Option{name, "N", help, [this, name, least](std::string_view text) {
                      ASSIGN_OR_RETURN(const int64_t value, ParseCount(text));
                      values_[name] = std::to_string(value);
                      return value >= least ? Ok() : Invalid("it must be at least {}", least);
                    }};
    };
    const Options own = {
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
         [this](std::string_view text) { return Store(values_["operation"])(text); }},
        {"folder", "PATH", "For its data, in Hadoop's file system. Default: /benchmarks.",
         Store(folder_)},
        {"queue", "QUEUE", "Default: that of the site files.", Store(queue_)},
        {"hadoop-home", "DIR", "Default: HADOOP_HOME, or else the server's.", Store(home_)},
        JsonOption()};
    return Join({own, ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    const auto all = hadoop::Benchmarks();
    const auto benchmark = std::ranges::find(
        all, flags.operands.size() == 1 ? flags.operands[0] : "", &Benchmark::name);
    if (benchmark == all.end())
      return Misuse("name one of mrbench, nnbench, terasort and testdfsio");
    for (const auto& [name, value] : values_) {
      if (std::ranges::count(benchmark->parameters, name, &Benchmark::Parameter::name) == 0)
        return Misuse(fmt::format("--{} is not for {}", name, benchmark->name));
    }
    if (folder_.empty() || folder_.starts_with('-')) return Misuse("--folder: it needs a path");
    for (const auto& [name, usual] : benchmark->parameters) values_.emplace(name, usual);
    const auto steps = benchmark->plan(values_, folder_);
    if (!steps.ok()) return AsMisuse(steps.status());

    ASSIGN_OR_RETURN(const v1::HadoopSite site, FindReadySite());
    if (home_.empty()) home_ = GetEnv("HADOOP_HOME").value_or(site.home());
    if (home_.empty()) return Misuse("say where Hadoop is, with --hadoop-home or HADOOP_HOME");
    ASSIGN_OR_RETURN(const auto installation, hadoop::Installation::At(home_));
    hadoop::Properties properties = hadoop::AddressesOf(site);
    if (!queue_.empty()) properties["mapreduce.job.queuename"] = queue_;
    for (const Benchmark::Step& step : *steps) {
      RETURN_IF_ERROR(Within(
          step.main_class,
          Take(installation.Run(step.main_class, properties, step.arguments), step.is_timed)));
    }
    json() ? PrintJson(*benchmark) : PrintTable(*benchmark);
    return 0;
  }

 private:
  Result<v1::HadoopSite> FindReadySite() const {
    ASSIGN_OR_RETURN(Client client, Connect());
    ASSIGN_OR_RETURN(const v1::ServerStatus status, client.GetStatus());
    const auto yarn = std::ranges::find(status.conditions(), "yarn", &v1::Condition::part);
    if (yarn == status.conditions().end())
      return Error(Code::kFailedPrecondition,
                   "YARN is off; start the server with --yarn, and a NodeManager");
    if (yarn->phase() != v1::PHASE_ACTIVE)
      return Error(Code::kFailedPrecondition, "YARN is not ready: {}", yarn->message());
    return status.hadoop();
  }

  Status Take(Program program, bool is_timed) {
    const Fd output(memfd_create("output", MFD_CLOEXEC));
    if (!output) return SystemError("cannot make a file in memory");
    program.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}};
    const SteadyTime start = SteadyNow();
    ASSIGN_OR_RETURN(const pid_t pid, StartProgram(program));
    int status = 0;
    while (waitpid(pid, &status, WNOHANG) == 0) {
      if (!stop_.Await(kExitCheck)) continue;
      kill(-pid, SIGTERM);
      return Error(Code::kCancelled, "stopped; a job that it has submitted goes on");
    }
    if (is_timed) taken_ += SteadyNow() - start;
    ASSIGN_OR_RETURN(const std::string log,
                     ReadFile(fmt::format("/proc/self/fd/{}", output.get())));
    hadoop::Findings untimed;
    hadoop::Findings& findings = is_timed ? findings_ : untimed;
    hadoop::ReadLog(log, findings);
    if (!findings.failure.empty()) return Error(Code::kUnknown, "{}", findings.failure);
    if (status == 0) return Ok();
    std::vector<std::string_view> lines = Split(Trim(log), '\n');
    std::erase_if(lines, [](std::string_view line) { return line.starts_with("\tat "); });
    for (const std::string_view line : std::span(lines).last(std::min(lines.size(), kLastLines)))
      Note(line);
    return Error(Code::kUnknown, "it failed");
  }

  void PrintTable(const Benchmark& benchmark) const {
    Table table;
    table.AddFact(std::string(benchmark.name), fmt::format("{:.1f} s", Seconds(taken_)));
    for (const auto& [name, value] : findings_.results) table.AddFact(name, fmt::to_string(value));
    for (const auto& [name, count] : findings_.counters)
      table.AddFact("  " + name, std::to_string(count));
    table.Print();
  }

  void PrintJson(const Benchmark& benchmark) const {
    const auto members = [](const auto& pairs, auto spell) {
      std::vector<std::string> texts;
      texts.reserve(pairs.size());
      for (const auto& [name, value] : pairs)
        texts.push_back(fmt::format("{}:{}", JsonString(name), spell(value)));
      return fmt::format("{{{}}}", fmt::join(texts, ","));
    };
    Print(fmt::format(
        R"({{"benchmark":{},"parameters":{},"seconds":{:.3f},"results":{},"counters":{}}})"
        "\n",
        JsonString(benchmark.name), members(values_, JsonString), Seconds(taken_),
        members(findings_.results, std::identity()), members(findings_.counters, std::identity())));
  }

  StopSignal stop_;
  std::string about_;
  Benchmark::Values values_;
  std::string folder_ = "/benchmarks";
  std::string queue_;
  std::string home_;
  Duration taken_{};
  hadoop::Findings findings_;
};

}  // namespace

std::unique_ptr<Command> MakeBench() { return std::make_unique<Bench>(); }

}  // namespace berth::cli
