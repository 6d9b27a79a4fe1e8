// For tests: checks of what explanations say, made by acting on them. Both change the cluster, so
// they come last in a scenario. They report through GoogleTest.
#pragma once

#include <functional>
#include <random>
#include <set>

#include "core/testing/test_cluster.h"

namespace berth {

// Lets every run last exactly to its time limit, and submits nothing. Each job whose start was
// promised from time limits alone must start by then. Returns how many promises were checked.
int64_t CheckEstimates(TestCluster& cluster);

// Takes the reasons of one waiting job at random, removes what each names, and checks that this
// reason is then gone. It ends when the job starts, or when no reason is left that a test can
// remove. `end_demands` must remove all demands and grants. Returns the codes that were checked.
std::set<v1::ReasonCode> CheckReasons(TestCluster& cluster, JobId job, std::mt19937& random,
                                      const std::function<void()>& end_demands);

}  // namespace berth
