// When the members of a shape will find room, going by the timelines of a view.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/explain/diagnosis.h"

namespace berth {

// The places that open for members of a shape, in order of time.
class Openings {
 public:
  struct Start {
    Time time;
    Basis basis = Basis::kLimit;
    JobId after;      // The last run that has to end. Empty if none has.
    Time not_before;  // It cannot be earlier, however soon runs end.
  };

  // On the diagnosis's nodes. If they are more than `most_nodes`, a sample stands for them.
  static Openings OnNodes(ExplainContext& context, const SchedulingUnit& unit,
                          const Diagnosis& diagnosis, const Foresight& foresight,
                          size_t most_nodes);
  // Under the quota that the reason names, where the whole shape counts as one member.
  static Openings UnderQuota(ExplainContext& context, const v1::Reason& reason,
                             const Foresight& foresight);

  // When the whole shape first fits. Nothing if that cannot be foreseen.
  const std::optional<Start>& first_fit() const { return first_fit_; }
  // The time by which `members` members have started, if each place is taken as soon as it opens,
  // and again after every `turnover`. With 4 places that are open now and a turnover of 1 h, the
  // tenth member starts in 2 h. It is never before the first fit, which must exist.
  std::optional<Start> WhenStarted(double members, Duration turnover) const;

  // Puts a start off until the windows leave enough of the nodes open.
  Start AmongWindows(Start start) const;

  size_t nodes() const { return nodes_; }
  // Whether a reservation of either kind, or anything else besides runs, withholds resources on one
  // of the nodes.
  bool has_reserved() const { return has_reserved_; }
  bool has_narrowed() const { return has_narrowed_; }

 private:
  struct Places {
    Time time;
    double members = 0;
    Basis basis = Basis::kLimit;
  };

  // The first moment from `time` on at which windows leave places for the whole shape.
  Time FirstOpen(Time time) const;

  WindowAccess access_;
  std::shared_ptr<const Shape> shape_;  // The copy to which `access_` points.
  Time now_;
  double needed_ = 0;
  // How many members the nodes hold in the end, by their windows. Empty if windows play no part.
  std::map<const Windows*, double> by_windows_;
  std::vector<Places> places_;
  std::optional<Start> first_fit_;
  size_t nodes_ = 0;
  bool has_reserved_ = false;
  bool has_narrowed_ = false;
};

}  // namespace berth
