#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/v1/scheduling.pb.h"
#include "scheduler/outlook.h"

namespace berth {

// The shares and fair shares of a view, worked out as the scheduler does. `view` must outlive it.
class Standings {
 public:
  explicit Standings(const View& view);

  // For a queue, or with `user` for one of its users. All zero if it has no part in the pool.
  v1::ShareStatus Of(const std::string& pool, const std::string& queue,
                     const std::string& user = "") const;
  // The pools in which it has work that runs or could run.
  std::vector<std::string> PoolsOf(const std::string& queue) const;
  struct Shares {
    double actual = 0;
    double fair = 0;
    double by_weight = 0;  // Its part among those that have work, whatever they can use.
    double demanded = 0;   // What its running and queued jobs would have together.
    double usable = 0;     // As much of that as its limits and cordons allow.
  };
  Shares SharesOf(const Standing::Key& key) const;

 private:
  struct Entry {
    const Standing* standing = nullptr;
    std::vector<Entry*> children;
    Shares shares;
  };

  void SumUsable(Entry& entry, const Resources& capacity);
  static void Divide(Entry& entry);

  const View& view_;
  std::map<Standing::Key, Entry> entries_;
};

// The account in which a job waits and runs.
Standing::Key AccountOf(const State& state, const Job& job, const std::string& pool);

}  // namespace berth
