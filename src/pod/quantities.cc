#include "pod/quantities.h"

#include "base/limits.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "model/validation/names.h"

namespace berth {
namespace {

// Adds a quantity to `resources`. `written` is the resource's name in Kubernetes.
Status AddQuantity(const std::string& written, const Quantities::mapped_type& quantity,
                   Resources& resources) {
  const std::string name = BerthResource(written);
  const bool is_named = written != kCpu && written != kMemory && written != kNvidiaGpu;
  if (is_named) RETURN_IF_ERROR(ValidateResourceName(name));
  ASSIGN_OR_RETURN(const int64_t amount,
                   ParseKubernetesQuantity(quantity.string(), UnitsOf(name) > 1 ? 3 : 0));
  if (is_named) {
    resources.AddNamed(name, amount);
  } else {
    (name == kCpu   ? resources.cpu_millis
     : name == kGpu ? resources.gpu_millis
                    : resources.memory_bytes) += amount;
  }
  return Ok();
}

}  // namespace

std::string KubernetesResource(std::string_view own) {
  return std::string(own == kGpu ? kNvidiaGpu : own);
}

std::string BerthResource(std::string_view in_kubernetes) {
  return std::string(in_kubernetes == kNvidiaGpu ? kGpu : in_kubernetes);
}

std::string FormatQuantity(std::string_view own, int64_t amount) {
  if (UnitsOf(own) > 1)
    return amount % 1000 == 0 ? std::to_string(amount / 1000) : fmt::format("{}m", amount);
  for (const auto& [base, mark] : {std::pair(1024, "i"), std::pair(1000, "")}) {
    int64_t rest = amount;
    int steps = 0;
    for (; rest != 0 && rest % base == 0 && steps < 5; rest /= base) ++steps;
    if (steps > 1) return fmt::format("{}{}{}", rest, "MGTP"[steps - 2], mark);
  }
  return std::to_string(amount);
}

Result<Resources> ReadQuantities(const Quantities& quantities) {
  if (quantities.size() > limits::kNamedResources)
    return Invalid("*: there are more than the limit of {}", limits::kNamedResources);
  Resources resources;
  for (const auto& [written, quantity] : quantities) {
    if (const Status added = AddQuantity(written, quantity, resources); !added.ok())
      return Within(Printable(written.substr(0, limits::kIdentifierBytes)), added);
  }
  return resources;
}

Resources KnownQuantities(const Quantities& quantities) {
  Resources resources;
  for (const auto& [written, quantity] : quantities)
    AddQuantity(written, quantity, resources).IgnoreError();
  return resources;
}

}  // namespace berth
