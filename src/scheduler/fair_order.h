#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "model/state.h"

namespace berth {

// Whose turn it is: weighted dominant resource fairness between queues, then priority and age
// within one. Jobs with equal requirements share a shape, and a shape can be set aside as a whole.
class FairOrder {
 public:
  struct Turn {
    JobId job;
    const Requirements& needs;
  };

  void SetQueue(const Queue& queue);
  // It must have no queued job.
  void DeleteQueue(const std::string& name) { queues_.erase(name); }
  // What shares are fractions of.
  void SetCapacity(const Resources& capacity);

  void Add(const Job& job);
  void Remove(const Job& job);

  // The first job whose shape is not set aside. The result lasts until the next change.
  std::optional<Turn> Next();

  void SetAside(const Requirements& needs);
  // Brings back the shapes, of those set aside, that `may_fit` accepts.
  void Reconsider(const std::function<bool(const Requirements&)>& may_fit);

 private:
  struct Rank {
    static Rank Of(const Job& job);
    JobId job() const { return {number, index}; }
    bool operator<(const Rank& other) const;

    uint64_t number;
    uint32_t index;
    int32_t priority;
  };
  struct Share;
  struct Shape;

  // The jobs of one queue with one shape.
  struct Lane {
    Share* queue = nullptr;
    Shape* shape = nullptr;
    absl::btree_set<Rank> jobs;
    bool parked = false;  // Its first job is not among its queue's heads.
  };

  struct Shape {
    const Requirements* needs = nullptr;
    std::map<std::string, Lane> lanes;  // By queue.
    bool set_aside = false;
  };

  // A queue's weighted share; between equals, the older job goes first.
  using Place = std::pair<double, JobId>;

  struct Share {
    double weight = 1;
    Resources allocated;
    absl::btree_map<Rank, Lane*> heads;
    std::optional<Place> place;  // In `order_`, which has the queues with heads.
  };

  void Reorder(Share& queue);
  void AddHead(Lane& lane);

  std::map<std::string, Share> queues_;
  std::map<Requirements, Shape> shapes_;
  // Only ever used as a set, so the order of addresses decides nothing.
  absl::btree_set<Shape*> set_aside_;
  absl::btree_map<Place, Share*> order_;
  Resources capacity_;
};

}  // namespace berth
