#include "scheduler/explain.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/text.h"

namespace berth {
namespace {

bool CouldHold(const Node& node, const Requirements& needs) {
  return node.Takes(needs) && !needs.Shortage(node.capacity(), Resources());
}

// The nodes that one cause rules out, and the one among them that comes closest.
struct Refusals {
  void Count(const Node& node, int64_t amount = 0) {
    if (nodes++ > 0 && amount <= most) return;
    most = amount;
    closest = &node;
  }
  std::string Where() const { return nodes == 1 ? closest->name() : Plural(nodes, "node"); }

  int64_t nodes = 0;
  int64_t most = 0;
  const Node* closest = nullptr;
};

std::string DescribeBusy(const Requirements& needs, std::string_view resource,
                         const Refusals& busy) {
  const bool by_default = resource == kMemory && needs.resources.memory_bytes == 0;
  const int64_t needed =
      by_default ? needs.MemoryOn(busy.closest->capacity()) : needs.resources.Amount(resource);
  return fmt::format("needs {}{}, and {} {} {} free", FormatAmount(resource, needed),
                     by_default ? " (the default for its CPUs)" : "", busy.Where(),
                     busy.nodes == 1 ? "has" : "have at most",
                     FormatAmount(resource, std::max<int64_t>(busy.most, 0)));
}

}  // namespace

std::optional<std::string> ExplainNeverFits(const State& state, const Requirements& needs) {
  bool fits = state.nodes.empty();
  bool taken = false;
  std::map<std::string_view, int64_t> largest;
  state.nodes.Scan(0, [&](const Node& node) {
    if (!node.Takes(needs)) return true;
    taken = true;
    needs.resources.ForEach([&](std::string_view name, int64_t /*amount*/) {
      largest[name] = std::max(largest[name], node.capacity().Amount(name));
    });
    fits = CouldHold(node, needs);
    return !fits;
  });
  if (fits) return std::nullopt;
  if (!taken) {
    return "it names an image, and no node runs images; an agent started with --images ignore runs "
           "the command on its host instead";
  }

  std::vector<std::string> causes;
  needs.resources.ForEach([&](std::string_view name, int64_t amount) {
    if (amount <= largest[name]) return;
    causes.push_back(fmt::format(
        "it needs {}, and {}", FormatAmount(name, amount),
        largest[name] == 0 ? "no node has any"
                           : "the largest node has " + FormatAmount(name, largest[name])));
  });
  if (causes.empty()) return "no one node has all of " + FormatResources(needs.resources);
  return fmt::format("{}", fmt::join(causes, "; "));
}

std::string ExplainWait(const View& view, const Requirements& needs) {
  if (view.state.nodes.empty()) return "no node has joined yet; start one with 'berth agent'";
  if (const auto never = ExplainNeverFits(view.state, needs)) {
    return "no known node could hold it: " + *never;
  }

  Refusals unfit;
  Refusals away;
  Refusals clearing;
  Refusals free;
  std::map<std::string_view, Refusals> busy;
  view.state.nodes.ForEach([&](const Node& node) {
    if (!CouldHold(node, needs)) {
      unfit.Count(node);
    } else if (view.presence.Of(node.id()).clearing) {
      clearing.Count(node);
    } else if (!view.presence.IsReady(node.id())) {
      away.Count(node);
    } else if (const auto resource = needs.Shortage(node.capacity(), node.allocated)) {
      busy[*resource].Count(node,
                            node.capacity().Amount(*resource) - node.allocated.Amount(*resource));
    } else {
      free.Count(node);
    }
  });
  // A long round is committed in slices.
  if (free.nodes > 0)
    return fmt::format("there is room on {}; jobs ahead are being placed", free.Where());

  std::vector<std::string> causes;
  causes.reserve(busy.size() + 2);
  for (const auto& [resource, nodes] : busy) causes.push_back(DescribeBusy(needs, resource, nodes));
  if (away.nodes > 0) {
    causes.push_back(fmt::format("{} could hold it but {} not connected", away.Where(),
                                 away.nodes == 1 ? "is" : "are"));
  }
  if (clearing.nodes > 0) causes.push_back("stale runs are being killed on " + clearing.Where());
  if (unfit.nodes > 0) causes.push_back(unfit.Where() + " could never hold it");
  return fmt::format("{}", fmt::join(causes, "; "));
}

}  // namespace berth
