// What lanes need and what nodes have, reduced to vectors that can be compared in bulk.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace berth::scheduler {

// A member of a lane can fit on a node only if its need is within one of the node's rooms, in every
// dimension. The converse does not hold, so Fit has the last word. Rounding to float keeps the
// order of two numbers or makes them equal, and so rules out nothing that fits.
struct FitVector {
  enum Dimension : uint8_t {
    kCpu,
    kMemory,
    kGpu,
    kCpuWithDefaultMemory,  // For a job that names no memory: the CPU that the free memory covers.
    // These three are for reserved resources. A job may use those if it is within any one of them,
    // so a reserved node has a room for each.
    kTimeLimit,
    kPredicted,
    kLackOfUrgency,
    kBesideGpus,  // 1 if the job must leave free GPUs their share, or if the room does so.
    // The seconds until the node's next window. Inside a reservation, and for its jobs, it is -1.
    kBeforeWindow,
    kDimensions,
  };
  static constexpr float kAny = std::numeric_limits<float>::infinity();

  static FitVector Unlimited() {
    FitVector vector;
    vector.values.fill(kAny);
    return vector;
  }

  bool IsWithin(const FitVector& other) const {
    // Without a branch, the compiler compares all dimensions at once.
    int excess = 0;
    for (size_t at = 0; at < kDimensions; ++at) excess |= values[at] > other.values[at] ? 1 : 0;
    return excess == 0;
  }
  template <class Number>
  void Set(Dimension dimension, Number value) {
    values[dimension] = static_cast<float>(value);
  }

  std::array<float, kDimensions> values{};
};

// The skyline, or Pareto front, of a set of vectors: with `kLeast` those that no other is within,
// and otherwise those that are within no other. To stay small it merges neighbours, and so may
// cover more than the set does.
template <bool kLeast>
class Skyline {
 public:
  auto begin() const { return vectors_.begin(); }
  auto end() const { return vectors_.end(); }
  bool empty() const { return vectors_.empty(); }
  void Clear() { vectors_.clear(); }

  // Whether one of the vectors is within this one or, without `kLeast`, holds it.
  bool Covers(const FitVector& vector) const {
    return std::ranges::any_of(vectors_, [&](const FitVector& own) { return Beats(own, vector); });
  }

  // False if the skyline covered the vector already.
  bool Add(const FitVector& vector) {
    if (Covers(vector)) return false;
    std::erase_if(vectors_, [&](const FitVector& own) { return Beats(vector, own); });
    if (vectors_.size() < kMostVectors) {
      vectors_.push_back(vector);
      return true;
    }
    FitVector& nearest = *std::ranges::min_element(
        vectors_, {}, [&](const FitVector& own) { return Distance(own, vector); });
    for (size_t at = 0; at < FitVector::kDimensions; ++at) {
      float& value = nearest.values[at];
      value = kLeast ? std::min(value, vector.values[at]) : std::max(value, vector.values[at]);
    }
    return true;
  }

 private:
  static constexpr size_t kMostVectors = 32;

  static bool Beats(const FitVector& one, const FitVector& other) {
    return kLeast ? one.IsWithin(other) : other.IsWithin(one);
  }

  // The sum of the relative differences in the amounts of resources. Vectors for different kinds of
  // job are far apart, because a merged one would let all jobs have what is kept for a few.
  static float Distance(const FitVector& one, const FitVector& other) {
    constexpr float kFar = 4;
    float distance = 0;
    for (size_t at = FitVector::kTimeLimit; at <= FitVector::kLackOfUrgency; ++at)
      distance += std::isinf(one.values[at]) != std::isinf(other.values[at]) ? kFar : 0;
    if (std::isinf(one.values[FitVector::kBeforeWindow]) !=
        std::isinf(other.values[FitVector::kBeforeWindow]))
      distance += kFar;
    if (one.values[FitVector::kBesideGpus] != other.values[FitVector::kBesideGpus])
      distance += kFar;
    for (size_t at = 0; at <= FitVector::kGpu; ++at)
      distance +=
          std::abs(one.values[at] - other.values[at]) / (one.values[at] + other.values[at] + 1);
    return distance;
  }

  std::vector<FitVector> vectors_;
};

using Needs = Skyline</*kLeast=*/true>;
using Rooms = Skyline</*kLeast=*/false>;

}  // namespace berth::scheduler
