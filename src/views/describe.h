// Jobs, queues and nodes as the native API shows them.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "scheduler/explain.h"

namespace berth {

void Count(v1::JobState state, int64_t jobs, v1::JobCounts& counts);

// The state of a folded array is that of its member with the least of these.
int FoldRank(v1::JobState state);

// One serves a whole list, so that it explains each shape once.
class JobDescriber {
 public:
  // `view` must outlive it.
  explicit JobDescriber(const View& view) : view_(view), explainer_(view) {}

  // The record's first member, without its output tails.
  void Describe(const Job& job, v1::Job& out);
  // Adds a record to a folded array; `out` starts empty.
  void Fold(const Job& job, v1::Job& out);

  // Why it waits or did not succeed; empty if there is nothing to say.
  std::string Reason(const Job& job);

 private:
  const View& view_;
  Explainer explainer_;
};

// Finds the member of a gang that failed first, in the latest run in which any did.
class FirstFailure {
 public:
  void Add(const Job& job);
  // Empty if none has failed.
  const std::string& text() const { return text_; }

 private:
  std::pair<int64_t, int64_t> order_;
  std::string text_;
};

// Adds what only GetJob shows. Without `with_env`, variables lose their values.
void AddDetails(const Job& job, bool with_env, v1::Job& out);

v1::ListQueuesResponse DescribeQueues(const View& view);
// With a name, which is EXECUTOR/NAME, only that one.
v1::ListNodesResponse DescribeNodes(const View& view, std::string_view only = "");
v1::NodeMap MapNodes(const View& view);
v1::ListExecutorsResponse DescribeExecutors(const View& view);
// Fills in the counts of jobs, nodes and resources.
void DescribeCluster(const View& view, v1::ServerStatus& out);

}  // namespace berth
