#include "api/yarn/wire.h"

#include "base/strings.h"

namespace berth::yarn {
namespace {

// Returns the numbers that follow `prefix`, separated by '_'. The result is empty unless there are
// exactly `count`, and none is negative.
std::vector<int64_t> NumbersOf(std::string_view text, std::string_view prefix, size_t count) {
  if (!text.starts_with(prefix)) return {};
  std::vector<int64_t> numbers;
  for (const std::string_view part : Split(text.substr(prefix.size()), '_'))
    numbers.push_back(ParseInteger<int64_t>(part).value_or(-1));
  const bool valid = numbers.size() == count && std::ranges::min(numbers) >= 0;
  return valid ? numbers : std::vector<int64_t>();
}

wire::AttemptId MakeAttemptId(int64_t timestamp, int64_t application, int64_t attempt) {
  wire::AttemptId id;
  id.mutable_application()->set_cluster_timestamp(timestamp);
  id.mutable_application()->set_id(static_cast<int32_t>(std::min<int64_t>(application, INT32_MAX)));
  id.set_number(static_cast<int32_t>(std::min<int64_t>(attempt, INT32_MAX)));
  return id;
}

}  // namespace

std::string Format(const wire::ApplicationId& id) {
  return fmt::format("application_{}_{:04}", id.cluster_timestamp(), id.id());
}

std::string Format(const wire::AttemptId& id) {
  return fmt::format("appattempt_{}_{:04}_{:06}", id.application().cluster_timestamp(),
                     id.application().id(), id.number());
}

std::string Format(const wire::ContainerId& id) {
  const int64_t epoch = id.number() >> kEpochShift;
  return fmt::format(
      "container_{}{}_{:04}_{:02}_{:06}", epoch > 0 ? fmt::format("e{:02}_", epoch) : "",
      id.attempt().application().cluster_timestamp(), id.attempt().application().id(),
      id.attempt().number(), id.number() & ((int64_t{1} << kEpochShift) - 1));
}

std::string Format(const wire::NodeId& id) { return fmt::format("{}:{}", id.host(), id.port()); }

Result<wire::ApplicationId> ParseApplicationId(std::string_view text) {
  const std::vector<int64_t> numbers = NumbersOf(text, "application_", 2);
  if (numbers.empty()) return Invalid("{} is not the id of an application", Quoted(text));
  return MakeAttemptId(numbers[0], numbers[1], 0).application();
}

Result<wire::AttemptId> ParseAttemptId(std::string_view text) {
  const std::vector<int64_t> numbers = NumbersOf(text, "appattempt_", 3);
  if (numbers.empty()) return Invalid("{} is not the id of an attempt", Quoted(text));
  return MakeAttemptId(numbers[0], numbers[1], numbers[2]);
}

Result<wire::ContainerId> ParseContainerId(std::string_view text) {
  std::vector<int64_t> numbers = NumbersOf(text, "container_", 4);
  numbers.insert(numbers.begin(), 0);
  if (numbers.size() == 1) numbers = NumbersOf(text, "container_e", 5);
  if (numbers.empty()) return Invalid("{} is not the id of a container", Quoted(text));
  wire::ContainerId id;
  *id.mutable_attempt() = MakeAttemptId(numbers[1], numbers[2], numbers[3]);
  id.set_number(numbers[0] << kEpochShift | numbers[4]);
  return id;
}

Resources ToResources(const wire::Resource& size) {
  return {int64_t{1000} * size.vcores(), size.memory() * kMiB};
}

wire::Resource ToSize(const Resources& resources) {
  wire::Resource size;
  size.set_memory(std::max<int64_t>(resources.memory_bytes / kMiB, 0));
  size.set_vcores(
      static_cast<int32_t>(std::clamp<int64_t>(resources.cpu_millis / 1000, 0, INT32_MAX)));
  return size;
}

}  // namespace berth::yarn
