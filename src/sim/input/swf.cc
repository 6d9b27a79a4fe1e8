// Reads the Standard Workload Format of the Parallel Workloads Archive.
#include <array>
#include <map>
#include <tuple>

#include "base/strings.h"
#include "sim/input/readers.h"
#include "text/options.h"

namespace berth::sim {
namespace {

constexpr size_t kColumns = 18;
// The indexes of the columns that are used. The format writes -1 for an unknown value.
constexpr size_t kNumber = 0;
constexpr size_t kSubmitTime = 1;
constexpr size_t kRunTime = 3;
constexpr size_t kUsedProcessors = 4;
constexpr size_t kAskedProcessors = 7;
constexpr size_t kAskedTime = 8;
constexpr size_t kUser = 11;
constexpr size_t kExecutable = 13;

using Row = std::array<double, kColumns>;

Result<Row> ParseRow(std::string_view line, SwfJobs jobs) {
  Row row{};
  size_t count = 0;
  for (; !line.empty(); ++count) {
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    const auto number = ParseDouble(word);
    if (!number) return Invalid("column {}: {} is not a number", count + 1, Quoted(word));
    if (count < kColumns) row.at(count) = *number;
    line = Trim(line.substr(word.size()));
  }
  if (count != kColumns)
    return Invalid("the line has {} columns, and the format {}", count, kColumns);
  for (const size_t column : {kSubmitTime, kRunTime, kAskedTime}) {
    if (row.at(column) * 1000 > limits::kDurationMs)
      return Invalid("column {}: it is more than 100 years", column + 1);
  }
  if (row[kSubmitTime] < 0)
    return Invalid("column {}: the submit time is negative", kSubmitTime + 1);
  if (row[kAskedProcessors] < 1) row[kAskedProcessors] = row[kUsedProcessors];
  const int64_t most = jobs == SwfJobs::kGangs ? limits::kGangSize : kMaxProcessors;
  if (row[kAskedProcessors] > static_cast<double>(most))
    return Invalid("the job has more than the limit of {} processors", most);
  return row;
}

Duration FromSeconds(double seconds) {
  return std::chrono::round<std::chrono::milliseconds>(
      std::chrono::duration<double>(std::max(seconds, 0.0)));
}

// `executable` is negative if it is unknown. The spec names no memory, so the job gets its CPUs'
// part of the node's, which never keeps it from starting.
v1::JobSpec SwfSpec(uint32_t processors, Duration limit, double executable, SwfJobs jobs) {
  v1::JobSpec spec = BaseSpec();
  const bool is_gang = jobs == SwfJobs::kGangs && processors > 1;
  spec.mutable_resources()->set_cpu_millis(int64_t{1000} * (is_gang ? 1 : processors));
  if (is_gang) spec.mutable_gang()->set_size(processors);
  spec.set_time_limit_ms(Millis(limit));
  if (executable >= 0) {
    spec.set_name(fmt::format("{}", executable));
    spec.mutable_main(0)->set_command(0, spec.name());
  }
  return spec;
}

}  // namespace

Result<std::optional<int64_t>> ReadSwf(const std::string& name, std::string_view text, SwfJobs jobs,
                                       Workload& workload) {
  std::map<std::string, int64_t> header;
  std::map<std::tuple<uint32_t, Duration, double>, std::shared_ptr<const v1::JobSpec>> specs;
  int64_t left_out = 0;
  int64_t number = 0;
  for (const std::string_view whole_line : Split(text, '\n')) {
    ++number;
    const std::string_view line = Trim(whole_line);
    if (line.empty()) continue;
    const std::string where = fmt::format("{}:{}", name, number);
    if (line.starts_with(';')) {
      const auto [key, value] = SplitOnce(line.substr(1), ':');
      if (const auto size = ParseInteger<int64_t>(Trim(value.value_or(""))); size > 0)
        header[Lower(Trim(key))] = *size;
      continue;
    }
    const Result<Row> row = ParseRow(line, jobs);
    RETURN_IF_ERROR(Within(where, row.status()));
    const Duration limit = FromSeconds((*row)[kAskedTime]);
    const Duration run_time = FromSeconds((*row)[kRunTime]);
    if (run_time == Duration() || (*row)[kAskedProcessors] < 1) {
      ++left_out;
      continue;
    }
    const auto processors = static_cast<uint32_t>((*row)[kAskedProcessors]);
    const double executable = (*row)[kExecutable];
    auto& spec = specs[{processors, limit, executable}];
    if (spec == nullptr)
      spec = std::make_shared<const v1::JobSpec>(SwfSpec(processors, limit, executable, jobs));
    workload.batches.push_back(
        {.name = fmt::format("{:.0f}", (*row)[kNumber]),
         .where = where,
         .spec = spec,
         .owner = (*row)[kUser] < 0 ? "unknown" : fmt::format("user{}", (*row)[kUser]),
         .run_time = {limit > Duration() ? std::min(run_time, limit) : run_time},
         .submit_time = FromSeconds((*row)[kSubmitTime])});
  }
  if (left_out > 0) {
    workload.warnings.push_back(fmt::format("{}: left out {} with no run time or no processors",
                                            name, Plural(left_out, "job")));
  }
  for (const char* key : {"maxprocs", "maxnodes"}) {
    if (header.contains(key)) return header[key];
  }
  return std::nullopt;
}

void AddSwfMachine(int64_t processors, Workload& workload) {
  static_assert(kMaxProcessors * kGiB <= limits::kQuantity);
  v1::NodeSpec& node = workload.nodes.emplace_back();
  node.set_executor("machine");
  node.set_name("1");
  *node.mutable_capacity() = Resources{processors * 1000, processors * kGiB}.ToMessage();
  workload.processors = processors;
}

}  // namespace berth::sim
