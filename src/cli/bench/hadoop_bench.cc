#include "cli/bench/hadoop_bench.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

constexpr Duration kExitPollInterval = std::chrono::milliseconds(10);
constexpr size_t kLastLines = 20;

Result<v1::HadoopSite> FindReadySite(Client& client) {
  ASSIGN_OR_RETURN(const v1::ServerStatus status, client.GetStatus());
  const auto yarn = std::ranges::find(status.conditions(), "yarn", &v1::Condition::part);
  if (yarn == status.conditions().end())
    return Error(Code::kFailedPrecondition,
                 "YARN is off; start the server with --yarn, and a NodeManager");
  if (yarn->phase() != v1::PHASE_ACTIVE)
    return Error(Code::kFailedPrecondition, "YARN is not ready: {}", yarn->message());
  return status.hadoop();
}

Status RunStep(Program program, StopSignal& stop, HadoopBenchResult& figures) {
  const Fd output(memfd_create("output", MFD_CLOEXEC));
  if (!output) return SystemError("cannot make a file in memory");
  program.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}};
  const SteadyTime start = SteadyNow();
  ASSIGN_OR_RETURN(const pid_t pid, StartProgram(program));
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (!stop.Await(kExitPollInterval)) continue;
    kill(-pid, SIGTERM);
    return Error(Code::kCancelled, "stopped; a job that it has submitted goes on");
  }
  figures.taken += SteadyNow() - start;
  ASSIGN_OR_RETURN(const std::string log, ReadFile(fmt::format("/proc/self/fd/{}", output.get())));
  hadoop::BenchmarkResults& findings = figures.findings;
  hadoop::ReadLog(log, findings);
  if (!findings.failure.empty()) return Error(Code::kUnknown, "{}", findings.failure);
  if (status == 0) return Ok();
  std::vector<std::string_view> lines = Split(Trim(log), '\n');
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("\tat "); });
  for (const std::string_view line : std::span(lines).last(std::min(lines.size(), kLastLines)))
    PrintNote(line);
  return Error(Code::kUnknown, "it failed");
}

}  // namespace

Result<HadoopBenchResult> Measure(const HadoopBench& bench, Client& client, StopSignal& stop) {
  ASSIGN_OR_RETURN(const v1::HadoopSite site, FindReadySite(client));
  const std::string home =
      bench.home.empty() ? GetEnv("HADOOP_HOME").value_or(site.home()) : bench.home;
  if (home.empty()) return UsageError("say where Hadoop is, with --hadoop-home or HADOOP_HOME");
  ASSIGN_OR_RETURN(const auto installation, hadoop::Installation::At(home));
  hadoop::Properties properties = hadoop::AddressesOf(site);
  if (!bench.queue.empty()) properties["mapreduce.job.queuename"] = bench.queue;
  HadoopBenchResult timed;
  for (const hadoop::Benchmark::Step& step : bench.steps) {
    HadoopBenchResult untimed;
    RETURN_IF_ERROR(Within(step.main_class,
                           RunStep(installation.Run(step.main_class, properties, step.arguments),
                                   stop, step.is_timed ? timed : untimed)));
  }
  return timed;
}

}  // namespace berth::cli
