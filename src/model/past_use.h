// What each user's ended runs have held, in each queue and pool, for fair share to remember.
#pragma once

#include <memory>
#include <string>

#include "base/cow_map.h"
#include "base/time.h"
#include "berth/stored/records.pb.h"
#include "model/resources.h"

namespace berth {

inline constexpr Duration kDefaultUsageHalfLife = std::chrono::days(7);

// The CPUs, memory and GPUs that were held, as an exponential moving average. Who has held 8 GPUs
// for one half-life has an average of 4, and after one more half-life without any, of 2.
struct AverageUse {
  // The average that comes of holding `size` from some time until now, which is `held_for` later.
  static AverageUse Of(const Resources& size, Duration held_for, Duration half_life);

  void Add(const AverageUse& other);
  AverageUse Decayed(Duration passed, Duration half_life) const;
  Resources Rounded() const;

  double cpu_millis = 0;
  double memory_bytes = 0;
  double gpu_millis = 0;
};

// It is part of the state, and a copy takes constant time. Live runs are not in it, since their
// part follows from their starts. Entries that have decayed to nothing are dropped now and then.
class PastUse {
 public:
  struct Key {
    std::string queue;
    std::string user;
    std::string pool;
  };

  Duration half_life() const { return half_life_; }
  // What has been used until `now` keeps its present weight, and decays at the new rate from then.
  void SetHalfLife(Duration half_life, Time now);

  void AddRun(const Key& key, const Resources& size, Time start, Time end);
  void ForgetQueue(const std::string& queue);

  // Calls `visit(const Key&, const AverageUse&)` with each average as of `now`.
  template <class Visit>
  void ForEach(Time now, Visit visit) const {
    entries_.ForEach([&](const Entry& entry) { visit(*entry.key, AverageOf(entry, now)); });
  }

  // Calls `visit(const stored::PastUse&)` with records from which Restore rebuilds the entries.
  template <class Visit>
  void ForEachRecord(Visit visit) const {
    entries_.ForEach([&](const Entry& entry) { visit(RecordOf(entry)); });
  }
  void Restore(const stored::PastUse& record);

 private:
  struct Entry {
    std::shared_ptr<const Key> key;
    AverageUse average;
    Time time;  // As of which `average` holds.
  };

  static stored::PastUse RecordOf(const Entry& entry);
  AverageUse AverageOf(const Entry& entry, Time now) const;
  template <class Matches>
  void EraseIf(Matches matches);

  Duration half_life_ = kDefaultUsageHalfLife;
  CowMap<std::string, Entry> entries_;
};

}  // namespace berth
