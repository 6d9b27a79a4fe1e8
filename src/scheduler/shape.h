#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <string>
#include <vector>

#include "model/state.h"

namespace berth {

// What has to be placed at once: one job, or a gang. Work of one shape is interchangeable, so what
// is learnt by trying one holds for all.
struct Shape {
  // Members with equal requirements.
  struct Part {
    std::shared_ptr<const Requirements> needs;
    int64_t count = 1;
  };

  static Shape Of(const std::shared_ptr<const Requirements>& needs);
  // Of the members that have not settled.
  static Shape Of(const State& state, const Gang& gang);
  // Of a gang that has no members yet.
  static Shape Of(const v1::Gang& gang);
  void Add(const std::shared_ptr<const Requirements>& needs, int64_t count);

  // Members agree on their class, and on what preemption does to them.
  const Requirements& lead() const { return *parts.front().needs; }
  // Equal shapes, and only those, have equal keys.
  std::string Key() const;

  absl::InlinedVector<Part, 1> parts;  // The hardest to place first.
  std::string uniform_label;
  bool spread = false;
  bool takes_offers = false;  // Its size is only the least that is worth offering.

  int64_t members = 0;
  Resources total;  // Without the memory of members that name none.
  Resources floating;
  Duration time_limit{};  // The longest; zero if a member has none.
};

// The members of a gang that have not settled, in the order of its shape's parts.
std::vector<JobId> MembersInOrder(const State& state, const Gang& gang, const Shape& shape);

}  // namespace berth
