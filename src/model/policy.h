#pragma once

#include <chrono>
#include <map>
#include <string>

#include "base/limits.h"
#include "base/status.h"
#include "base/time.h"
#include "berth/stored/events.pb.h"
#include "model/jobs/error_categories.h"
#include "model/resources.h"

namespace berth {

inline constexpr std::string_view kDefaultClass = "default";

struct PriorityClass {
  int32_t urgency = 0;
  bool preemptible = false;
};

// The server's settings for scheduling. They are not logged: a job's template has what they made of
// it, and replay decides nothing.
struct Policy {
  // Fills in the template's class, and notes its floating resources.
  Status Apply(stored::Template& shared) const;
  Status CheckClass(const std::string& name) const;
  // False for a class that does not exist.
  bool IsAboveDefault(const std::string& name) const;
  bool IsGuest(const std::string& owner) const {
    return !administrator.empty() && owner != administrator;
  }
  Resources FloatingIn(const std::string& pool) const;

  std::map<std::string, PriorityClass> classes = {{"background", {0, true}},
                                                  {std::string(kDefaultClass), {1000, false}},
                                                  {"urgent", {2000, false}}};
  std::map<std::string, Resources> floating;  // By pool.
  // So much of its fair share is safe from preemption for fairness.
  double protected_fraction = 1;
  v1::RateLimit rate_limit;

  // How long a node's runs are kept while its agent is away.
  Duration node_grace = std::chrono::minutes(5);
  int max_requeues = 5;
  int max_preemptions = 100;
  // The most that a job's grace period can be, and the lead of its warning when it is preempted.
  Duration max_grace = std::chrono::minutes(10);
  // An array keeps off a node after so many failures in a row there. 0 means never.
  int node_failures = 20;
  // How long a node is cordoned once that has happened to several users.
  Duration node_rest = std::chrono::minutes(10);

  ErrorCategories error_categories;
  // For the queues that name none.
  std::string default_retry_policy;
  // Caps every retry policy, but not a job's own number of retries.
  int max_retries = 5;

  // What memory may hold: see core/jobs/bounds.h.
  int64_t max_jobs = 10'000'000;
  int64_t max_user_jobs = 0;  // 0 means a quarter of `max_jobs`.
  int64_t max_user_bytes = 512 * kMiB;

  // The account that runs the server. If it is empty, no owner is a guest.
  std::string administrator;
  // No user's name starts with one of these, because agents and front ends act under such names.
  std::vector<std::string> reserved_user_prefixes = {"agent:"};
};

// That fraction of an amount, rounded down but not by the error of the fraction itself.
int64_t PartOf(double fraction, int64_t amount);

}  // namespace berth
