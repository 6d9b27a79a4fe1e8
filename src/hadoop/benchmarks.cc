#include "hadoop/benchmarks.h"

#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth::hadoop {
namespace {

using Values = Benchmark::Values;
using Steps = std::vector<Benchmark::Step>;

Benchmark::Step Remove(const std::string& folder) {
  return {"fs.FsShell", {"-rm", "-r", "-f", "-skipTrash", folder}, /*is_timed=*/false};
}

Result<Steps> PlanMrBench(const Values& values, const std::string& folder) {
  return Steps{{"mapred.MRBench",
                {"-baseDir", folder + "/MRBench", "-numRuns", values.at("runs"), "-maps",
                 values.at("maps"), "-reduces", values.at("reduces"), "-inputLines",
                 values.at("lines"), "-inputType", "ascending"}}};
}

Result<Steps> PlanNnBench(const Values& values, const std::string& folder) {
  // NNBench's map tasks wait for a common start time, by default two minutes away. A start time
  // that passes before they are ready distorts the rates, so `delay` should be just long enough for
  // them to start.
  const auto start =
      std::chrono::floor<std::chrono::seconds>(WallNow()).time_since_epoch().count() +
      ParseInteger<int64_t>(values.at("delay")).value_or(0);
  return Steps{{"hdfs.NNBench",
                {"-baseDir",
                 folder + "/NNBench",
                 "-operation",
                 values.at("operation"),
                 "-maps",
                 values.at("maps"),
                 "-reduces",
                 values.at("reduces"),
                 "-numberOfFiles",
                 values.at("files"),
                 "-bytesToWrite",
                 values.at("bytes"),
                 "-blockSize",
                 "1048576",
                 "-replicationFactorPerFile",
                 values.at("replication"),
                 "-readFileAfterOpen",
                 "true",
                 "-startTime",
                 std::to_string(start)}}};
}

Result<Steps> PlanTeraSort(const Values& values, const std::string& folder) {
  const std::string base = folder + "/TeraSort";
  return Steps{
      Remove(base),
      {"examples.terasort.TeraGen",
       {"-Dmapreduce.job.maps=" + values.at("maps"), values.at("rows"), base + "/input"}},
      {"examples.terasort.TeraSort",
       {"-Dmapreduce.job.reduces=" + values.at("reduces"), base + "/input", base + "/output"}},
      {"examples.terasort.TeraValidate", {base + "/output", base + "/report"}, /*is_timed=*/false}};
}

Result<Steps> PlanDfsIo(const Values& values, const std::string& folder) {
  const std::string& operation = values.at("operation");
  if (operation != "write" && operation != "read")
    return Invalid("--operation: {} is neither write nor read", Quoted(operation));
  const auto step = [&](const std::string& mode) {
    return Benchmark::Step{
        "fs.TestDFSIO",
        {"-Dtest.build.data=" + folder + "/TestDFSIO", "-" + mode, "-nrFiles", values.at("files"),
         "-size", values.at("bytes") + "B", "-bufferSize", "1000000", "-resFile", "/dev/null"},
        mode == operation};
  };
  return operation == "read" ? Steps{step("write"), step("read")} : Steps{step("write")};
}

template <class Value>
Value& FindOrAdd(std::vector<std::pair<std::string, Value>>& list, std::string_view name) {
  const auto found = std::ranges::find(
      list, name, [](const auto& entry) -> std::string_view { return entry.first; });
  return found != list.end() ? found->second : list.emplace_back(name, 0).second;
}

}  // namespace

std::span<const Benchmark> Benchmarks() {
  static const std::vector<Benchmark> all = {
      {"mrbench", {{"runs", "1"}, {"maps", "2"}, {"reduces", "1"}, {"lines", "1"}}, PlanMrBench},
      {"nnbench",
       {{"operation", "create_write"},
        {"maps", "12"},
        {"reduces", "6"},
        {"files", "1000"},
        {"bytes", "0"},
        {"replication", "3"},
        {"delay", "30"}},
       PlanNnBench},
      {"terasort", {{"rows", "10000000"}, {"maps", "1"}, {"reduces", "1"}}, PlanTeraSort},
      {"testdfsio", {{"operation", "write"}, {"files", "10"}, {"bytes", "1048576000"}}, PlanDfsIo}};
  return all;
}

void ReadLog(std::string_view log, BenchmarkResults& findings) {
  std::string_view before;
  for (const std::string_view line : Split(log, '\n')) {
    if (const size_t equals = line.rfind('=');
        line.starts_with("\t\t") && equals != std::string_view::npos) {
      if (const auto count = ParseInteger<int64_t>(line.substr(equals + 1)))
        FindOrAdd(findings.counters, ToValidUtf8(line.substr(2, equals - 2))) += *count;
    } else if (const size_t at = line.find("failed with state"); at != std::string_view::npos) {
      findings.failure = ToValidUtf8(fmt::format("a job {}", line.substr(at)));
    } else if (before.ends_with("AvgTime (milliseconds)")) {
      if (const auto time = ParseDouble(Split(line, '\t').back()))
        FindOrAdd(findings.results, "AvgTime (milliseconds)") = *time;
    }
    for (const std::string_view logger : {"TestDFSIO: ", "NNBench: "}) {
      const size_t start = line.find(logger);
      const size_t colon = line.rfind(": ");
      if (start == std::string_view::npos || colon < start + logger.size()) continue;
      if (const auto value = ParseDouble(Trim(line.substr(colon + 2))))
        FindOrAdd(
            findings.results,
            ToValidUtf8(Trim(line.substr(start + logger.size(), colon - start - logger.size())))) =
            *value;
    }
    before = line;
  }
}

}  // namespace berth::hadoop
