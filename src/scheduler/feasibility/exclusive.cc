#include "scheduler/feasibility/exclusive.h"

#include "model/validation/spec.h"
#include "scheduler/feasibility/domains.h"

namespace berth {

bool MustAvoidGpuNodes(const State& state, const Policy& policy, const Shape& shape) {
  if (!shape.lead().exclusive || shape.total.gpu_millis > 0 ||
      shape.lead().constraints().reservation_id() != 0)
    return false;
  DomainCounter counter(shape);
  bool is_held = false;
  state.nodes.Scan(0, [&](const Node& node) {
    const Node::Description& one = *node.description;
    is_held =
        one.whole_capacity.gpu_millis == 0 &&
        (shape.floating.named.empty() || shape.floating.FitsIn(policy.FloatingIn(one.pool))) &&
        counter.AddWhenEmpty(one);
    return !is_held;
  });
  return is_held;
}

std::shared_ptr<const Requirements> AvoidingGpuNodes(const Requirements& needs) {
  auto copy = std::make_shared<Requirements>(needs);
  copy->of_node.set_avoids_gpus(true);
  copy->node_key = SerializeStably(copy->of_node);
  return copy;
}

}  // namespace berth
