// The targets of a dependency on many submissions, such as all the jobs of a step.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace berth {

// A set of submission numbers. It is immutable. Jobs that wait for equal lists share the work of
// tracking them: see AwaitedList and Holds.
class TargetList {
 public:
  // Fewer targets than this stay separate dependencies, for which tracking a list would not pay.
  static constexpr size_t kMinSize = 8;

  // The stored form of `numbers`, which must be positive, distinct and ascending. Evenly spaced
  // numbers take a few bytes in all, and others about one byte each.
  static std::string Pack(std::span<const uint64_t> numbers);

  // `packed` must come from Pack.
  explicit TargetList(std::string packed);

  // Equal lists have equal keys.
  const std::string& key() const { return key_; }
  // In ascending order. Each call unpacks them.
  std::vector<uint64_t> Numbers() const;

 private:
  std::string packed_;
  std::string key_;
};

}  // namespace berth
