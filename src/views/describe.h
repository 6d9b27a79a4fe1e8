// Jobs, queues and nodes as the native API shows them.
#pragma once

#include <map>
#include <string>

#include "berth/v1/api.pb.h"
#include "model/state.h"

namespace berth {

void Count(v1::JobState state, int64_t jobs, v1::JobCounts& counts);

// Remembers why each shape waits, so that a long list explains it once.
class JobDescriber {
 public:
  // `view` must outlive it.
  explicit JobDescriber(const View& view) : view_(view) {}

  // The record's first member, without its output tails.
  void Describe(const Job& job, v1::Job& out);
  // Adds a record to a folded array; `out` starts empty.
  void Fold(const Job& job, v1::Job& out);

 private:
  std::string Reason(const Job& job);

  const View& view_;
  std::map<Requirements, std::string> waits_;
};

// Adds what only GetJob shows. Without `with_env`, variables lose their values.
void AddDetails(const Job& job, bool with_env, v1::Job& out);

v1::ListQueuesResponse DescribeQueues(const View& view);
v1::ListNodesResponse DescribeNodes(const View& view);
// Fills in the counts of jobs, nodes and resources.
void DescribeCluster(const View& view, v1::ServerStatus& out);

}  // namespace berth
