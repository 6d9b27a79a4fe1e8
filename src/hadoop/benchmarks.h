// Hadoop's stock benchmarks.
#pragma once

#include <span>

#include "hadoop/installation.h"

namespace berth::hadoop {

struct Benchmark {
  struct Parameter {
    std::string_view name;
    std::string_view usual;
  };
  using Values = std::map<std::string, std::string, std::less<>>;
  struct Step {
    const char* main_class;
    std::vector<std::string> arguments;
    bool is_timed = true;
  };

  std::string_view name;
  std::vector<Parameter> parameters;
  // `values` has all of the parameters. `folder` is for its data, which an earlier run may have
  // left.
  Result<std::vector<Step>> (*plan)(const Values& values, const std::string& folder);
};

std::span<const Benchmark> Benchmarks();

// What a step has logged.
struct Findings {
  std::vector<std::pair<std::string, int64_t>> counters;  // Summed over its jobs.
  std::vector<std::pair<std::string, double>> results;    // The benchmark's own.
  std::string failure;                                    // Some exit with 0 although a job failed.
};
void ReadLog(std::string_view log, Findings& findings);

}  // namespace berth::hadoop
