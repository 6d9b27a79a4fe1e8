// Runs the programs of one of Hadoop's benchmarks, and gathers what they print.
#pragma once

#include "cli/stop_signal.h"
#include "client/client.h"
#include "hadoop/benchmarks.h"

namespace berth::cli {

struct HadoopBench {
  std::vector<hadoop::Benchmark::Step> steps;
  // Default: HADOOP_HOME, or else the server's.
  std::string home;
  std::string queue;
};

struct HadoopFigures {
  // Both are of the timed steps only.
  Duration taken{};
  hadoop::Findings findings;
};

Result<HadoopFigures> Measure(const HadoopBench& bench, Client& client, StopSignal& stop);

}  // namespace berth::cli
