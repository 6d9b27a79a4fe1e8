#include "pod/namespaces.h"

#include "model/validation/names.h"

namespace berth {

std::optional<std::string> NamespaceFor(const v1::KubernetesNode& node, std::string_view queue,
                                        const std::string& asked) {
  std::optional<std::string> found;
  for (const v1::OpenNamespace& open : node.namespaces()) {
    if (!open.queue().empty() && !IsWithinQueue(queue, open.queue())) continue;
    if (open.name() == "*") {
      found = asked.empty() ? kDefaultNamespace : asked;
    } else if (asked.empty() || asked == open.name()) {
      return open.name();
    }
  }
  return found;
}

}  // namespace berth
