// The arithmetic of fair shares, which the scheduler and its explanations have in common.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "model/requirements.h"

namespace berth {

// What a share of a pool is for. Jobs wait and run in the last two.
enum class ShareKind : uint8_t { kPool, kQueue, kOwnJobs, kUser };

// What queued jobs need in all. In floating point, because the sum can outgrow any integer.
class Wanted {
 public:
  // `times` is negative to subtract.
  void Add(const Resources& resources, int64_t times);

  // So many of them take all that they can get.
  void AddBoundless(int64_t times) { boundless_ += times; }

  int64_t count() const { return count_; }
  bool is_boundless() const { return boundless_ > 0; }
  double Amount(std::string_view resource) const;
  // The dominant share that these jobs and `used` would have together.
  double ShareWith(const Resources& used, const Resources& capacity) const;

 private:
  int64_t count_ = 0;
  int64_t boundless_ = 0;
  double cpu_millis_ = 0;
  double memory_bytes_ = 0;
  double gpu_millis_ = 0;
  std::vector<std::pair<std::string, double>> named_;
};

// A limit on one resource, and how much of it is taken.
struct Quota {
  // What a job with these requirements, which gets `size` on nodes, takes of it.
  int64_t Taken(const Requirements& needs, const Resources& size, const Resources& floating) const;

  // Whether work that takes so much must wait for `kept_for`, although there is room for it.
  // `named` is that amount without default memory, so that the answer never gets better with more.
  bool IsKeptFrom(int64_t named, int64_t taken, int32_t urgency) const {
    return named < kept && urgency <= kept_urgency && used_later + taken + kept > amount;
  }

  std::string resource;
  std::string priority_class;      // Empty for all.
  std::optional<double> fraction;  // Of the pool, if that is what `amount` follows.
  int64_t amount = 0;
  int64_t used_now = 0;
  int64_t used_later = 0;  // Without the runs that are leaving, and with the claims.
  // The job that it is being kept for, so that smaller ones cannot starve it; 0 if there is none.
  JobId kept_for;
  int64_t kept = 0;
  int32_t kept_urgency = 0;
};

// The largest dominant share that a queue or a user could use, under its own limits.
double UsableShare(const Resources& used, const Wanted& wanted, std::span<const Quota> quotas,
                   const Resources& capacity);

struct Claimant {
  double weight = 1;
  double usable = 0;
  double* fair = nullptr;  // Where the result goes.
};

// Divides `share` by weight, and hands on what a claimant cannot use. Reorders `claimants`.
void DivideShare(double share, std::span<Claimant> claimants);

}  // namespace berth
