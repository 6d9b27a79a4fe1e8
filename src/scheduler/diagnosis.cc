#include "scheduler/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "scheduler/admission.h"
#include "scheduler/standings.h"

namespace berth {
namespace {

// In the order in which they are told.
enum class Obstacle {
  kBusy,
  kFull,
  kKept,
  kLimit,
  kCordon,
  kAway,
  kClearing,
  kOverdrawn,
  kNever,
  kNone
};

// The nodes that one cause rules out, and the one among them that comes closest.
struct Refusals {
  void Count(const Node& node, int64_t amount = 0) {
    if (nodes++ > 0 && amount <= most) return;
    most = amount;
    closest = &node;
  }
  std::string Where() const { return nodes == 1 ? closest->name() : Plural(nodes, "node"); }
  std::string_view Verb(std::string_view one, std::string_view many) const {
    return nodes == 1 ? one : many;
  }

  int64_t nodes = 0;
  int64_t most = 0;
  const Node* closest = nullptr;
};

std::string DescribeCordon(const v1::Cordon& cordon) {
  return fmt::format("by {}{}{}", cordon.author(), cordon.reason().empty() ? "" : ": ",
                     cordon.reason());
}

Room RoomOf(const Node& node) {
  Room room = Room::Of(*node.described);
  room.slots -= node.runs;
  room.amounts.Add(node.allocated, -1);
  room.gpus.resize(std::max(room.gpus.size(), node.gpus_allocated.size()));
  for (size_t at = 0; at < node.gpus_allocated.size(); ++at)
    room.gpus[at] -= node.gpus_allocated[at];
  return room;
}

// As much as one job like this could have.
int64_t FreeGpus(const Room& room, int64_t asked) {
  if (asked >= kWholeGpu) return std::ranges::count(room.gpus, kWholeGpu) * kWholeGpu;
  return std::ranges::max(room.gpus);
}

std::string_view DescribeNarrowing(Narrowing::Cause cause) {
  switch (cause) {
    case Narrowing::Cause::kReservation: return "reserved for a larger job";
    case Narrowing::Cause::kClaim: return "kept for a job that preempted others";
    case Narrowing::Cause::kGrant: return "offered to a framework, which can keep it only briefly";
    case Narrowing::Cause::kMachine: break;
  }
  return "in use by another node of the same machine";
}

class Examination {
 public:
  Examination(const View& view, const Job& job, const Shape& shape, const Shape::Part& part,
              std::string_view executor)
      : view_(view), job_(job), shape_(shape), needs_(*part.needs), count_(part.count) {
    view.state.nodes.ForEach([&](const Node& node) {
      if (executor.empty() || node.spec().executor() == executor) Examine(node);
    });
  }

  // Whether the members of this part would fit now.
  bool Fits() const { return MostFitting() >= count_; }

  Diagnosis Conclude() && {
    const Refusals free = refusals_[{Obstacle::kNone, ""}];
    if (rate_limited_) {
      diagnosis_.causes.emplace_back("a rate limit lets no more of its queue's jobs start yet");
      diagnosis_.nodes.clear();
    } else if (Fits() && shape_.parts.size() == 1) {
      // A long round is committed in slices.
      diagnosis_.causes.push_back(
          fmt::format("there is room on {}; jobs ahead are being placed", free.Where()));
    } else if (shape_.members > 1 && limits_.size() > barred_) {
      diagnosis_.causes.push_back(DescribeGang());
    }
    Refusals never;
    for (const auto& [cause, nodes] : refusals_) {
      if (cause.first == Obstacle::kNever) {
        never = {never.nodes + nodes.nodes, 0, nodes.closest};
        diagnosis_.excluded.push_back({cause.second, nodes.nodes});
      } else if (cause.first != Obstacle::kNone) {
        Tell(cause.first, cause.second, nodes);
      }
    }
    if (never.nodes > 0) diagnosis_.causes.push_back(never.Where() + " could never hold it");
    for (const auto& [where, limit] : limits_) {
      if (diagnosis_.pools.empty() || diagnosis_.pools.back() != where.first)
        diagnosis_.pools.push_back(where.first);
    }
    return std::move(diagnosis_);
  }

 private:
  int64_t MostFitting() const {
    int64_t most = 0;
    for (const auto& [domain, members] : fitting_) most = std::max(most, members);
    return most;
  }

  void Examine(const Node& node) {
    const auto refuse = [&](Obstacle obstacle, std::string_view detail = "", int64_t amount = 0) {
      refusals_[{obstacle, std::string(detail)}].Count(node, amount);
    };
    const std::string& label = shape_.uniform_label;
    if (!Admits(node.spec(), needs_))
      return refuse(Obstacle::kNever, ExplainRefusal(node.spec(), needs_));
    if (!label.empty() && !LabelOf(node.spec(), label))
      return refuse(Obstacle::kNever, "no label " + label);
    if (const auto lacking = needs_.Shortage(node.described->whole_capacity, Resources())) {
      return refuse(Obstacle::kNever, fmt::format("too little {} even when empty", *lacking));
    }
    if (!shape_.floating.named.empty() &&
        !shape_.floating.FitsIn(view_.outlook.policy->FloatingIn(node.described->pool))) {
      return refuse(Obstacle::kNever,
                    "their pool does not have " + FormatResources(shape_.floating));
    }
    const std::string& limit = LimitIn(node);
    if (view_.state.CordonOn(*node.described) != nullptr)
      return refuse(Obstacle::kCordon,
                    view_.presence.IsConnected(node.id()) ? "" : "not connected");
    if (!view_.presence.IsConnected(node.id())) return refuse(Obstacle::kAway);
    if (!view_.presence.IsReady(node.id())) return refuse(Obstacle::kClearing);
    if (!limit.empty()) return refuse(Obstacle::kLimit, node.described->pool);
    const Room room = RoomOf(node);
    if (room.IsOverdrawn()) return refuse(Obstacle::kOverdrawn);

    if (needs_.Shortage(node.capacity(), Resources()))
      return refuse(Obstacle::kKept, "taken by pods that are not berth's");
    diagnosis_.nodes.push_back(node.id());
    if (room.slots == 0) return refuse(Obstacle::kFull);
    const Portion portion{needs_.resources, needs_.MemoryOn(node.capacity())};
    if (!room.Fits(portion)) {
      const std::string_view lacking =
          needs_.Shortage(node.capacity(), node.allocated).value_or(kGpu);
      return refuse(Obstacle::kBusy, lacking,
                    lacking == kGpu ? FreeGpus(room, needs_.resources.gpu_millis)
                                    : room.amounts.Amount(lacking));
    }
    const int64_t members = RoomForIt(node).Count(portion);
    if (members == 0) {
      const Narrowing& narrowing = **view_.outlook.narrowings.Find(node.id());
      return refuse(Obstacle::kKept,
                    DescribeNarrowing(narrowing.free.Fits(portion) ? Narrowing::Cause::kReservation
                                                                   : narrowing.cause));
    }
    const std::string_view value = label.empty() ? "" : *LabelOf(node.spec(), label);
    int64_t alone = 0;
    int64_t& counted = node.spec().machine().empty()
                           ? alone
                           : by_machine_[{node.described->pool, node.spec().machine()}];
    const int64_t before =
        std::exchange(counted, std::max(counted, std::min(members, shape_.spread ? 1 : count_)));
    fitting_[{node.described->pool, value}] += counted - before;
    refuse(Obstacle::kNone);
  }

  Room RoomForIt(const Node& node) const {
    const auto* narrowing = view_.outlook.narrowings.Find(node.id());
    if (narrowing == nullptr) return RoomOf(node);
    return IsReservedForIt(node) ? (*narrowing)->free : (*narrowing)->open;
  }

  bool IsReservedForIt(const Node& node) const {
    const auto* pool = view_.outlook.pools.Find(node.described->pool);
    return pool != nullptr && std::ranges::any_of((*pool)->reservations, [&](const auto& reserved) {
             return reserved.job == job_.id() &&
                    std::ranges::binary_search(reserved.nodes, node.id());
           });
  }

  // The quota that is in its way in the node's pool, in words; empty if there is none.
  const std::string& LimitIn(const Node& node) {
    const std::string& pool = node.described->pool;
    Resources size;
    for (const auto& [needs, count] : shape_.parts) size.Add(needs->On(node.capacity()), count);
    const auto [entry, is_new] = limits_.try_emplace({pool, size.memory_bytes});
    if (!is_new) return entry->second;

    for (auto key = AccountOf(view_.state, job_, pool); entry->second.empty(); key = key.Parent()) {
      if (const auto* standing = view_.outlook.standings.Find(key)) {
        rate_limited_ = rate_limited_ || (*standing)->rate_limited;
        entry->second = DescribeBar(**standing, size);
      }
      if (key.kind == ShareKind::kPool) break;
    }
    barred_ += entry->second.empty() ? 0 : 1;
    return entry->second;
  }

  const std::string& LeastLimitIn(const std::string& pool) const {
    return std::find_if(limits_.lower_bound({pool, 0}), limits_.end(),
                        [](const auto& entry) { return !entry.second.empty(); })
        ->second;
  }

  std::string DescribeBar(const Standing& standing, const Resources& size) const {
    for (const Quota& quota : standing.quotas) {
      const int64_t taken = quota.Taken(needs_, size, shape_.floating);
      const int64_t used = std::max(quota.used_now, quota.used_later);
      const bool is_short = used + taken > quota.amount;
      const bool is_kept = quota.kept_for != job_.id() &&
                           quota.IsKeptFrom(quota.Taken(needs_, shape_.total, shape_.floating),
                                            taken, needs_.urgency);
      if (taken == 0 || (!is_short && !is_kept)) continue;
      return fmt::format(
          "needs {}, and {}, with {} {}", FormatAmount(quota.resource, taken),
          DescribeLimit(standing.key.queue, standing.key.pool, quota.resource, quota.priority_class,
                        quota.amount),
          is_short ? FormatAmount(quota.resource, used) : "what is free",
          is_short ? "in use" : fmt::format("kept for job {}", quota.kept_for.number));
    }
    return "";
  }

  std::string DescribeGang() const {
    std::string text =
        fmt::format("its gang needs room for {} at once", Plural(shape_.members, "member"));
    if (!shape_.uniform_label.empty()) text += " under one value of " + shape_.uniform_label;
    if (shape_.spread) text += ", each on a node of its own";
    if (Fits()) return text + ", and there is not enough for all of their sizes";
    return fmt::format("{}, and there is room for {}{}", text, MostFitting(),
                       shape_.parts.size() > 1 ? fmt::format(" of the {} that need {}", count_,
                                                             FormatResources(needs_.resources))
                                               : "");
  }

  void Tell(Obstacle obstacle, const std::string& detail, const Refusals& nodes) {
    const auto tell = [&](std::string cause, std::string exclusion, Diagnosis::Advice advice = {}) {
      diagnosis_.causes.push_back(std::move(cause));
      diagnosis_.excluded.push_back({std::move(exclusion), nodes.nodes});
      if (!advice.text.empty() && std::ranges::count(diagnosis_.advice, advice) == 0)
        diagnosis_.advice.push_back(std::move(advice));
    };
    const std::string could =
        fmt::format("{} could hold it but {}", nodes.Where(), nodes.Verb("is", "are"));
    switch (obstacle) {
      case Obstacle::kLimit:
        return tell(LeastLimitIn(detail), "a limit is reached in their pool",
                    {"ask for less, or raise the limit ('berth queue update --limit', or "
                     "'berth serve --floating')",
                     {Deed::kChangeQueue},
                     "ask for less, or ask an administrator to raise the limit"});
      case Obstacle::kBusy:
        return tell(DescribeBusy(detail, nodes), fmt::format("too little {} free", detail),
                    {AdviseSize(detail, nodes)});
      case Obstacle::kFull:
        return tell(fmt::format("{} {} as many pods as {} may", nodes.Where(),
                                nodes.Verb("has", "have"), nodes.Verb("it", "they")),
                    "the limit on pods is reached");
      case Obstacle::kKept:
        return tell(fmt::format("the room on {} is {}", nodes.Where(), detail),
                    "the room is " + detail,
                    {detail == DescribeNarrowing(Narrowing::Cause::kReservation)
                         ? AdviseBorrowing(*nodes.closest)
                         : ""});
      case Obstacle::kCordon: {
        const v1::Cordon& cordon = *view_.state.CordonOn(*nodes.closest->described);
        const std::string also = detail.empty() ? "" : detail + ", and ";
        return tell(fmt::format("{} {}cordoned{} {}", could, also, nodes.Verb("", ", one of them"),
                                DescribeCordon(cordon)),
                    also + "cordoned", AdviseReturn(*nodes.closest));
      }
      case Obstacle::kAway:
        if (const auto why = view_.presence.WhyUnreachable(nodes.closest->spec().executor());
            !why.empty())
          return tell(fmt::format("{} unreachable: {}", could, why), "unreachable");
        return tell(could + " not connected", "not connected", AdviseReturn(*nodes.closest));
      case Obstacle::kClearing:
        return tell("stale runs are being killed on " + nodes.Where(),
                    "stale runs are being killed");
      default:
        return tell(fmt::format("{} {} less than the jobs there hold", nodes.Where(),
                                nodes.Verb("reports", "report")),
                    "less is reported than is in use");
    }
  }

  // Every step that it takes for the node to be used again.
  Diagnosis::Advice AdviseReturn(const Node& node) const {
    Diagnosis::Advice advice{.otherwise = "ask an administrator to bring back " + node.name()};
    const auto add = [&](Deed deed, const std::string& step) {
      advice.takes.push_back(deed);
      advice.text += (advice.text.empty() ? "" : ", and ") + step;
    };
    if (!view_.presence.IsConnected(node.id()))
      add(Deed::kTendNodes, "start the agent of " + node.name());
    if (node.described->cordon != nullptr) {
      add(Deed::kTendNodes, node.spec().has_kubernetes()
                                ? "see 'kubectl describe node " + node.spec().name() + "'"
                                : "mend what the agent of " + node.name() + " reports");
    }
    if (view_.state.FindCordon(v1::CORDON_KIND_NODE, node.name()) != nullptr)
      add(Deed::kUncordonNode, "lift the cordon: berth uncordon node " + node.name());
    if (const std::string& executor = node.spec().executor();
        view_.state.FindCordon(v1::CORDON_KIND_EXECUTOR, executor) != nullptr)
      add(Deed::kUncordonExecutor, "lift the cordon: berth uncordon executor " + executor);
    return advice;
  }

  std::string DescribeBusy(std::string_view resource, const Refusals& busy) const {
    const bool by_default = resource == kMemory && needs_.resources.memory_bytes == 0;
    std::string room = fmt::format("{} {} free", busy.Verb("has", "have at most"),
                                   FormatAmount(resource, busy.most));
    if (busy.most == 0) {
      room = resource == kCpu || resource == kMemory ? busy.Verb("is full", "are full")
                                                     : busy.Verb("has none free", "have none free");
    }
    return fmt::format("needs {}{}, and {} {}",
                       FormatAmount(resource, needs_.On(busy.closest->capacity()).Amount(resource)),
                       by_default ? " (the default for its CPUs)" : "", busy.Where(), room);
  }

  // Only if that one change makes it fit.
  std::string AdviseSize(const std::string& resource, const Refusals& busy) const {
    const Node& node = *busy.closest;
    Requirements smaller = needs_;
    Resources& asked = smaller.resources;
    if (resource == kCpu) {
      asked.cpu_millis = busy.most;
    } else if (resource == kMemory) {
      asked.memory_bytes = busy.most;
    } else if (resource == kGpu) {
      asked.gpu_millis = busy.most;
    } else {
      asked.AddNamed(resource, busy.most - asked.Amount(resource));
    }
    const Room room = RoomForIt(node);
    if (busy.most == 0 || shape_.members > 1 ||
        !room.Fits({asked, smaller.MemoryOn(node.capacity())}))
      return "";
    return fmt::format("with {} it would fit on {} now", FormatAmount(resource, busy.most),
                       node.name());
  }

  std::string AdviseBorrowing(const Node& node) const {
    for (const auto& reserved : (*view_.outlook.pools.Find(node.described->pool))->reservations) {
      if (!std::ranges::binary_search(reserved.nodes, node.id()) || reserved.time == Time::max())
        continue;
      return fmt::format(
          "with --preemptible, or a --time that ends by {}, it could use the reserved room",
          FormatTime(reserved.time));
    }
    return "with --preemptible it could use the reserved room";
  }

  const View& view_;
  const Job& job_;
  const Shape& shape_;
  const Requirements& needs_;
  int64_t count_;

  std::map<std::pair<Obstacle, std::string>, Refusals> refusals_;
  std::map<std::pair<std::string_view, std::string_view>, int64_t> fitting_;  // By pool and domain.
  std::map<std::pair<std::string, int64_t>, std::string> limits_;             // By pool and memory.
  std::map<std::pair<std::string_view, std::string_view>, int64_t> by_machine_;
  size_t barred_ = 0;
  bool rate_limited_ = false;
  Diagnosis diagnosis_;
};

Diagnosis ExamineNodes(const View& view, const Job& job, const Shape& shape,
                       std::string_view executor) {
  for (size_t part = 0;; ++part) {
    Examination examination(view, job, shape, shape.parts[part], executor);
    if (!examination.Fits() || part + 1 == shape.parts.size())
      return std::move(examination).Conclude();
  }
}

}  // namespace

Diagnosis Diagnose(const View& view, const Job& job, const Shape& shape,
                   std::string_view executor) {
  const std::string& queue = job.shared().queue;
  Diagnosis diagnosis;
  if (view.state.nodes.empty()) {
    diagnosis.causes = {"no node has joined yet; start one with 'berth agent'"};
  } else {
    diagnosis = ExamineNodes(view, job, shape, executor);
    if (const auto never = Admission(view.state, *view.outlook.policy).Refusal(queue, shape)) {
      diagnosis.causes = {"it cannot start on the known nodes: " + *never};
      diagnosis.advice = {
          {"change the nodes or the limits, or cancel it and submit it changed",
           {Deed::kTendNodes},
           "cancel it and submit it changed, or ask an administrator for such a node or limit"}};
      diagnosis.nodes.clear();
    }
  }
  if (const v1::Cordon* cordon = view.state.CordonOnQueue(queue)) {
    diagnosis.causes = {
        fmt::format("queue '{}' is cordoned {}", cordon->name(), DescribeCordon(*cordon))};
    // With no usable node, lifting this cordon is not enough.
    if (!diagnosis.nodes.empty()) diagnosis.advice.clear();
    diagnosis.advice.insert(diagnosis.advice.begin(),
                            {"lift the cordon: berth uncordon queue " + cordon->name(),
                             {Deed::kUncordonQueue},
                             "use another queue, or ask an administrator to open this one"});
    diagnosis.nodes.clear();
  }
  return diagnosis;
}

}  // namespace berth
