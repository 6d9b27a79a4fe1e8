// Whether work could ever start, however long it waited.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/policy.h"
#include "scheduler/shape.h"

namespace berth {

// Says when the nodes that it has been given, all of one pool, could hold a shape if they were
// empty. For a gang of unequal members it may say so too early, but never too late.
class EmptyNodes {
 public:
  explicit EmptyNodes(const Shape& shape) : shape_(shape) {}

  bool Add(const Node::Description& node);
  // The most members of the largest part that could run together.
  int64_t most() const { return most_; }

 private:
  struct Domain {
    std::vector<int64_t> members;  // For each part.
    int64_t nodes = 0;
    Resources capacity;
  };

  const Shape& shape_;
  std::map<std::string, Domain, std::less<>> domains_;
  std::map<std::string, std::vector<int64_t>> machines_;
  absl::flat_hash_set<NodeId> seen_;
  int64_t most_ = 0;
};

// Cordoned and disconnected nodes count, and so does a cluster that has no node yet.
class Admission {
 public:
  // Both must outlive it.
  Admission(const State& state, const Policy& policy) : state_(state), policy_(policy) {}

  // Why the work could not start in any pool, even alone; nothing if it could.
  std::optional<std::string> Refusal(const std::string& queue, const Shape& shape);
  // The first by name with nodes that could hold it; else the one that it names, or the default.
  std::string FirstPool(const Shape& shape) const;

 private:
  std::optional<std::string> OverLimit(const std::string& queue, const Shape& shape,
                                       const Resources& size, const std::string& pool) const;
  std::string ExplainNoNode(const Shape& shape) const;

  const State& state_;
  const Policy& policy_;
  NodeId last_fit_ = 0;  // The next search starts here, because one request's jobs are much alike.
};

// "queue 'ml' may hold 8 GPUs of class urgent in pool 'a'", or "pool 'a' has 3 of licence".
std::string DescribeLimit(const std::string& queue, const std::string& pool,
                          const std::string& resource, const std::string& priority_class,
                          int64_t amount);

}  // namespace berth
