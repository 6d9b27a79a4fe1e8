// The jobs and nodes of a view, in the groups by which Armada's metrics count them.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/scheduler_snapshot.h"
#include "server/connections.h"

namespace berth::armada {

class Distribution {
 public:
  void Add(double value, int64_t times);
  // Call it after the last Add, and before any of the rest. It must not be empty.
  void Sort();

  int64_t count() const { return count_; }
  double sum() const { return sum_; }
  double min() const { return values_.front().first; }
  double max() const { return values_.back().first; }
  // Of an even count, the mean of the middle two.
  double Median() const { return (At((count_ - 1) / 2) + At(count_ / 2)) / 2; }
  int64_t CountUpTo(double bound) const;

 private:
  double At(int64_t rank) const;

  std::vector<std::pair<double, int64_t>> values_;
  int64_t count_ = 0;
  double sum_ = 0;
};

struct Census {
  // Its names last as long as `view`.
  static Census Take(const View& view, const Connections::Measured& measured, Time now);

  struct Jobs {
    Distribution seconds;  // Since they were queued, or leased.
    std::map<std::string, Distribution, std::less<>>
        resources;  // In Kubernetes' units, by berth's names.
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

  // By pool, class and queue. A queued job is in the first of its pools.
  std::map<std::tuple<std::string, Name, Name>, Jobs> queued;
  std::map<std::tuple<std::string, Name, Name>, Jobs> leased;
  // By executor, pool, node type and queue.
  std::map<std::tuple<Name, Name, Name, Name>, Runs> runs;
  // By executor, pool and node type: those that are not lost, and of these the ones that take work.
  std::map<std::tuple<Name, Name, Name>, std::pair<Nodes, Nodes>> nodes;
};

}  // namespace berth::armada
