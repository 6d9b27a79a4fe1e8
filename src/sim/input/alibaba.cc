// Reads the lists of nodes and pods of Alibaba's GPU cluster trace of 2023.
#include <map>

#include "base/strings.h"
#include "model/jobs/requirements.h"
#include "model/validation/spec.h"
#include "sim/input/readers.h"

namespace berth::sim {
namespace {

constexpr int64_t kMaxTraceSeconds = limits::kDurationMs / 1000;

Result<std::string> ReadName(const CsvReader& csv, std::string_view column) {
  std::string name(csv.Text(column));
  if (!IsTotalLabel(name)) return name;
  return Invalid("{}: {} looks like a total; remove the row, or rename it", csv.Where(),
                 Quoted(name));
}

// Each amount is at least 1, because the core would read 0 as "use the default".
Result<Resources> ReadSize(const CsvReader& csv) {
  ASSIGN_OR_RETURN(const int64_t cpu_millis, csv.Integer("cpu_milli", limits::kQuantity));
  ASSIGN_OR_RETURN(const int64_t mebibytes, csv.Integer("memory_mib", limits::kQuantity / kMiB));
  return Resources{std::max<int64_t>(cpu_millis, 1), std::max<int64_t>(mebibytes * kMiB, 1)};
}

Result<Resources> ReadPodSize(const CsvReader& csv) {
  ASSIGN_OR_RETURN(Resources size, ReadSize(csv));
  ASSIGN_OR_RETURN(const int64_t gpus, csv.Integer("num_gpu", limits::kGpusPerNode));
  size.gpu_millis = gpus * kWholeGpu;
  if (gpus == 1) {
    ASSIGN_OR_RETURN(size.gpu_millis, csv.Integer("gpu_milli", kWholeGpu));
  }
  return size;
}

Status ReadTimes(const CsvReader& csv, JobBatch& batch) {
  if (!csv.HasColumn("creation_time")) return Ok();
  ASSIGN_OR_RETURN(const int64_t created, csv.Integer("creation_time", kMaxTraceSeconds));
  ASSIGN_OR_RETURN(const int64_t deleted, csv.Integer("deletion_time", kMaxTraceSeconds));
  ASSIGN_OR_RETURN(const int64_t started, csv.Text("scheduled_time").empty()
                                              ? created
                                              : csv.Integer("scheduled_time", kMaxTraceSeconds));
  if (deleted < started) return Invalid("{}: the pod is deleted before it starts", csv.Where());
  batch.submit_time = std::chrono::seconds(created);
  batch.run_time = {std::chrono::seconds(deleted - started)};
  return Ok();
}

v1::JobSpec SpecOf(const Resources& size, std::string_view models) {
  v1::JobSpec spec = BaseSpec();
  *spec.mutable_resources() = size.ToMessage();
  if (models.empty()) return spec;
  v1::LabelRule& rule = *spec.mutable_constraints()->add_affinity()->add_rules();
  rule.set_key(std::string(kGpuModelLabel));
  rule.set_test(v1::LABEL_OPERATOR_IN);
  for (const std::string_view model : Split(models, '|')) rule.add_values(std::string(model));
  return spec;
}

}  // namespace

Status ReadAlibabaNodes(CsvReader& csv, Workload& workload) {
  while (true) {
    ASSIGN_OR_RETURN(const bool more, csv.Next());
    if (!more) return Ok();
    ASSIGN_OR_RETURN(Resources size, ReadSize(csv));
    ASSIGN_OR_RETURN(const int64_t gpus, csv.Integer("gpu", limits::kGpusPerNode));
    size.gpu_millis = gpus * kWholeGpu;
    v1::NodeSpec& node = workload.nodes.emplace_back();
    node.set_executor("cluster");
    ASSIGN_OR_RETURN(*node.mutable_name(), ReadName(csv, "sn"));
    *node.mutable_capacity() = size.ToMessage();
    if (!csv.Text("model").empty())
      (*node.mutable_labels())[std::string(kGpuModelLabel)] = csv.Text("model");
    RETURN_IF_ERROR(Within(csv.Where(), ValidateNode(node)));
    if (workload.nodes.size() > kMaxNodes)
      return Invalid("{}: there are more than the limit of {} nodes", csv.Where(), kMaxNodes);
  }
}

Status ReadAlibabaPods(CsvReader& csv, Workload& workload) {
  std::map<std::pair<Resources, std::string>, std::shared_ptr<const v1::JobSpec>> specs;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, csv.Next());
    if (!more) return Ok();
    ASSIGN_OR_RETURN(const Resources size, ReadPodSize(csv));
    ASSIGN_OR_RETURN(const std::string name, ReadName(csv, "name"));
    const std::string models(csv.Text("gpu_spec"));
    auto& spec = specs[{size, models}];
    if (spec == nullptr) spec = std::make_shared<const v1::JobSpec>(SpecOf(size, models));
    RETURN_IF_ERROR(
        ReadTimes(csv, workload.batches.emplace_back(JobBatch{name, csv.Where(), spec})));
  }
}

}  // namespace berth::sim
