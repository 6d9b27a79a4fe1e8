// The unit of scheduling.
#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/state.h"

namespace berth {

// How the members of a gang may be laid out over nodes. This is the only place that reads --uniform
// and --spread: the rest of the scheduler knows domains and a limit for each node. layout.h has the
// rules for --prefer.
struct Topology {
  static constexpr int64_t kUnlimited = INT64_MAX;

  static Topology Of(const v1::Gang& gang);

  // The domain that the node belongs to, or nothing if it lacks the label.
  std::optional<std::string_view> DomainOf(const v1::NodeSpec& node) const {
    return label.empty() ? std::string_view() : LabelOf(node, label);
  }

  // All members run in one domain: the nodes of a pool with one value of this label. Without a
  // label, the whole pool is one domain.
  std::string label;
  int64_t max_per_node = kUnlimited;
  std::vector<std::string> preferred;  // Keys of labels, the widest first.
  // The gang takes only a layout that meets its preference. When its wait is over, JobIntake gives
  // it a shape without this, so nothing that was cached about the waiting shape applies to it.
  bool insists = false;
};

// What has to be placed at once: one job, or one gang. Jobs of equal shape are interchangeable, so
// if one of them does not fit, none does.
struct Shape {
  // The members that have equal requirements.
  struct Part {
    std::shared_ptr<const Requirements> needs;
    int64_t count = 1;
  };

  static Shape Of(const std::shared_ptr<const Requirements>& needs);
  // From the members of the gang that have not settled.
  static Shape Of(const State& state, const Gang& gang);
  // With no members yet: the caller adds them.
  static Shape Of(const v1::Gang& gang);

  void Add(const std::shared_ptr<const Requirements>& needs, int64_t count);

  // The requirements of the first part. All parts have the same priority class and the same
  // settings for preemption and for --exclusive, so these can be read here.
  const Requirements& lead() const { return *parts.front().needs; }
  // Whether it has one member, and needs no topology label.
  bool IsPlainJob() const { return members == 1 && topology.label.empty(); }
  // What all members get together on nodes of this capacity. See Requirements::AmountsOn.
  Resources SizeOn(const Resources& capacity) const;
  // When it reaches its time limit if it starts then; Time::max() if that is not known.
  Time EndIfStarted(Time start) const {
    return time_limit > Duration() && start != Time::max() ? start + time_limit : Time::max();
  }
  // Equal shapes, and only those, have equal keys.
  std::string Key() const;

  absl::InlinedVector<Part, 1> parts;  // The hardest to place comes first.
  Topology topology;
  std::shared_ptr<const v1::Gang> gang;  // The settings behind `topology`, for reasons to quote.
  // It is a demand that takes whatever is free. Its size is then the least that is worth offering.
  bool takes_offers = false;
  int64_t members = 0;
  Resources total;  // What the members ask for, which can be less than they get.
  Resources floating;
  Duration time_limit{};  // The longest of any member; zero if a member has none.
};

// The members of a gang that have not settled, in the order of its shape's parts.
std::vector<JobId> MembersInOrder(const State& state, const Gang& gang, const Shape& shape);

}  // namespace berth
