// Aggregates the jobs and nodes of a view into the groups by which Armada's metrics are labelled.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/view.h"
#include "server/agents/connections.h"

namespace berth::armada {

// A collection of samples, with the statistics that the metrics report.
class Distribution {
 public:
  // Adds `times` samples of `value`.
  void Add(double value, int64_t times);
  // Must be called after the last Add, and before min, max, Median or CountUpTo. The first three
  // also need at least one sample.
  void Sort();

  int64_t count() const { return count_; }
  double sum() const { return sum_; }
  double min() const { return values_.front().first; }
  double max() const { return values_.back().first; }
  // With an even number of samples, returns the mean of the middle two.
  double Median() const { return (At((count_ - 1) / 2) + At(count_ / 2)) / 2; }
  // The number of samples that are at most `bound`.
  int64_t CountUpTo(double bound) const;

 private:
  double At(int64_t rank) const;

  // Each value, and how often it occurs.
  std::vector<std::pair<double, int64_t>> values_;
  int64_t count_ = 0;
  double sum_ = 0;
};

struct Aggregates {
  // The keys of the result point into `view`, which must outlive it.
  static Aggregates Compute(const View& view, const AgentConnections::MeasurementMap& measured,
                            Time now);

  struct Jobs {
    Distribution seconds;  // Time since each job was queued, or leased.
    // The jobs' requests, keyed by berth's resource names but in Kubernetes' units.
    std::map<std::string, Distribution, std::less<>> resources;
  };
  struct Runs {
    Resources allocated;
    Resources used;
    int64_t pending = 0;
    int64_t running = 0;
  };
  struct Nodes {
    Resources capacity;
    int64_t count = 0;
  };
  using Name = std::string_view;

  // Keyed by pool, priority class and queue. A queued job counts in the first of its pools.
  std::map<std::tuple<std::string, Name, Name>, Jobs> queued;
  std::map<std::tuple<std::string, Name, Name>, Jobs> leased;
  // Keyed by executor, pool, node type and queue.
  std::map<std::tuple<Name, Name, Name, Name>, Runs> runs;
  // Keyed by executor, pool and node type. The pair has all nodes that are not lost, and the subset
  // that is ready and not cordoned.
  std::map<std::tuple<Name, Name, Name>, std::pair<Nodes, Nodes>> nodes;
};

}  // namespace berth::armada
