#include "model/state.h"

#include "model/spec.h"

namespace berth {

bool Node::HasRoomFor(const Requirements& needs, Devices devices) const {
  const int each = PerDevice(needs.resources.gpu_millis);
  bool has_gpus = std::popcount(devices) * each == needs.resources.gpu_millis;
  ForEachDevice(devices, [&](size_t device) {
    const int used = device < gpus_allocated.size() ? gpus_allocated[device] : 0;
    has_gpus = has_gpus && static_cast<int64_t>(device) < capacity().gpu_millis / kWholeGpu &&
               used + each <= kWholeGpu;
  });
  return has_gpus && !needs.Shortage(capacity(), allocated);
}

const v1::Cordon* State::FindCordon(v1::CordonKind kind, const std::string& name) const {
  const auto* found = cordons.empty() ? nullptr : cordons.Find({kind, name});
  return found != nullptr ? found->get() : nullptr;
}

const v1::Cordon* State::CordonOn(const Node::Description& node) const {
  const v1::Cordon* own = FindCordon(v1::CORDON_KIND_NODE, node.name);
  return own != nullptr ? own : FindCordon(v1::CORDON_KIND_EXECUTOR, node.record.spec().executor());
}

const v1::Cordon* State::CordonOnQueue(std::string_view name) const {
  for (; !name.empty() && !cordons.empty(); name = ParentQueue(name)) {
    if (const v1::Cordon* cordon = FindCordon(v1::CORDON_KIND_QUEUE, std::string(name)))
      return cordon;
  }
  return nullptr;
}

}  // namespace berth
