// The command lines of Hadoop's stock benchmarks, and parsing their output.
#pragma once

#include <span>

#include "hadoop/installation.h"

namespace berth::hadoop {

struct Benchmark {
  struct Parameter {
    std::string_view name;
    std::string_view default_value;
  };
  using Values = std::map<std::string, std::string, std::less<>>;
  // One run of a Java program.
  struct Step {
    const char* main_class;
    std::vector<std::string> arguments;
    bool is_timed = true;
  };

  std::string_view name;
  std::vector<Parameter> parameters;
  // Returns the steps to run. `values` must have a value for every parameter. `folder` is where the
  // benchmark keeps its data, and may still hold that of an earlier run.
  Result<std::vector<Step>> (*plan)(const Values& values, const std::string& folder);
};

std::span<const Benchmark> Benchmarks();

// The figures found in a step's output.
struct BenchmarkResults {
  // Summed over the step's MapReduce jobs.
  std::vector<std::pair<std::string, int64_t>> counters;
  std::vector<std::pair<std::string, double>> results;  // What the benchmark itself reports.
  std::string failure;  // Set if a job failed. Some benchmarks exit with 0 even then.
};
void ReadLog(std::string_view log, BenchmarkResults& findings);

}  // namespace berth::hadoop
