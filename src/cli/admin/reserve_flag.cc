#include "cli/admin/reserve_flag.h"

#include <algorithm>

#include "base/limits.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "jobfile/job_options.h"
#include "model/ports.h"
#include "model/resources.h"
#include "model/validation/names.h"

namespace berth::cli {
namespace {

// Under Mesos's names, "mem" and "disk", a bare number is in MiB, as it is in Mesos.
Result<int64_t> ParseSize(std::string_view name, std::string_view amount) {
  const bool in_mebibytes = (name == "mem" || name == "disk") && ParseDouble(amount);
  return ParseBytes(fmt::format("{}{}", amount, in_mebibytes ? "M" : ""));
}

Status SetAmount(std::string_view name, std::string_view amount, v1::Reserved& part) {
  v1::Resources& resources = *part.mutable_resources();
  if (name == "ports") {
    ASSIGN_OR_RETURN(const Ports ports, Ports::Parse(amount));
    *part.mutable_ports() = ports.ToMessage();
  } else if (name == kCpu || name == "cpus") {
    ASSIGN_OR_RETURN(const int64_t millis, ParseCpus(amount));
    resources.set_cpu_millis(millis);
  } else if (name == kMemory || name == "mem") {
    ASSIGN_OR_RETURN(const int64_t bytes, ParseSize(name, amount));
    resources.set_memory_bytes(bytes);
  } else if (name == kEphemeralStorage || name == "disk") {
    ASSIGN_OR_RETURN((*resources.mutable_named())[std::string(kEphemeralStorage)],
                     ParseSize(name, amount));
  } else if (name == kGpu || name == "gpus") {
    ASSIGN_OR_RETURN(const int64_t count, ParseIntegerBetween(amount, 0, limits::kGpusPerNode));
    resources.set_gpu_millis(count * kWholeGpu);
  } else {
    return ParseNamedResource(fmt::format("{}={}", name, amount), resources);
  }
  return Ok();
}

}  // namespace

Status ParseReserve(std::string_view text, v1::NodeSpec& node) {
  const auto [role, rest] = SplitOnce(text, ':');
  const auto [name, amount] = SplitOnce(rest.value_or(""), '=');
  if (!amount)
    return Invalid("{} is not of the form ROLE:NAME=AMOUNT, such as web:cpus=2", Quoted(text));
  RETURN_IF_ERROR(Within("the role", ValidateQueueName(role)));
  auto& parts = *node.mutable_reserved();
  const auto found = std::ranges::find(parts, role, &v1::Reserved::queue);
  v1::Reserved& part = found != parts.end() ? *found : *parts.Add();
  part.set_queue(std::string(role));
  return SetAmount(name, *amount, part);
}

Status SetReservedApart(v1::NodeSpec& node) {
  Resources shared = Resources::From(node.capacity());
  Ports reserved_ports;
  for (v1::Reserved& part : *node.mutable_reserved()) {
    const Resources amounts = Resources::From(part.resources());
    if (!amounts.FitsIn(shared)) {
      return Invalid("--reserve: {} for '{}' is more than the node has left, which is {}",
                     FormatResources(amounts), part.queue(), FormatResources(shared));
    }
    shared.Add(amounts, -1);
    for (int64_t millis = 0; millis < amounts.gpu_millis; millis += kWholeGpu)
      part.add_gpus((shared.gpu_millis + millis) / kWholeGpu);
    const Ports ports(part.ports());
    if (ports.Without(reserved_ports).Count() != ports.Count())
      return Invalid("--reserve: some ports for '{}' are also reserved for another role",
                     part.queue());
    reserved_ports.Add(ports);
  }
  *node.mutable_capacity() = shared.ToMessage();
  *node.mutable_ports() = Ports(node.ports()).Without(reserved_ports).ToMessage();
  return Ok();
}

}  // namespace berth::cli
