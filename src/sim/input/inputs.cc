#include "sim/input/inputs.h"

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "base/utf8.h"
#include "model/validation/queue_rules.h"
#include "sim/input/readers.h"

namespace berth::sim {
namespace {

bool IsSwf(const std::string& name, std::string_view text) {
  return Lower(name).ends_with(".swf") || Trim(text).find_first_of(";0123456789") == 0;
}

bool IsConfig(const Field& document) {
  return document.Has("priorityClasses") || document.Has("preemption") ||
         document.Has("scheduling") || document.Has("protectedFractionOfFairShare") ||
         document.Has("floatingResources");
}

Status ReadYaml(std::span<const Field> documents, Workload& workload) {
  ArmadaReader reader(workload);
  for (const Field& document : documents) {
    if (IsConfig(document)) RETURN_IF_ERROR(reader.ReadConfig(document));
  }
  for (const Field& document : documents) {
    if (document.Has("clusters")) {
      RETURN_IF_ERROR(reader.ReadClusters(document));
    } else if (document.Has("queues")) {
      RETURN_IF_ERROR(reader.ReadQueues(document));
    } else if (document.Has("reservations")) {
      RETURN_IF_ERROR(ReadReservations(document, workload));
    } else if (!IsConfig(document)) {
      return document.Fail(
          "this is none of Armada's simulator files (with clusters, queues or priorityClasses), a "
          "log in "
          "the Standard Workload Format, or a CSV list with a column cpu_milli");
    }
  }
  reader.Finish();
  return Ok();
}

// Call it after the other files have been read, because a log's jobs depend on whether those had
// nodes.
Status ReadLogs(std::span<const InputFile> logs, std::optional<int64_t> swf_nodes,
                Workload& workload) {
  const bool has_nodes = !workload.nodes.empty();
  if (swf_nodes && (logs.empty() || has_nodes))
    return Invalid("--nodes is for a log in the Standard Workload Format, with no file of nodes");
  std::optional<int64_t> processors;
  for (const auto& [name, text] : logs) {
    ASSIGN_OR_RETURN(const auto size,
                     ReadSwf(name, text, has_nodes ? SwfJobs::kGangs : SwfJobs::kSingle, workload));
    if (!has_nodes && !swf_nodes && size > kMaxProcessors)
      return Invalid("{}: MaxProcs is above the limit of {}; use --nodes", name, kMaxProcessors);
    processors = std::max(processors, size);
  }
  if (logs.empty() || has_nodes) return Ok();
  if (swf_nodes) processors = swf_nodes;
  if (!processors)
    return Invalid("{}: the header has no MaxProcs; give the number with --nodes",
                   logs.back().name);
  AddSwfMachine(*processors, workload);
  return Ok();
}

}  // namespace

v1::JobSpec BaseSpec() {
  v1::JobSpec spec;
  spec.add_main()->add_command("simulated");
  spec.set_queue(std::string(kDefaultQueue));
  spec.set_preemption_is_final(true);
  return spec;
}

Result<Workload> ReadWorkload(std::span<const InputFile> files, std::optional<int64_t> swf_nodes) {
  Workload workload;
  std::vector<std::unique_ptr<const DocumentFile>> parsed;
  std::vector<Field> documents;
  std::vector<InputFile> logs;  // Decoded.
  for (const auto& [name, bytes] : files) {
    Result<std::string> text = DecodeTextFile(bytes);
    if (!text.ok()) return Invalid("{}:{}", name, MessageOf(text.status()));
    if (Trim(*text).empty()) return Invalid("{}: the file is empty", name);
    if (CsvReader csv(name, *text); csv.HasColumn("cpu_milli")) {
      RETURN_IF_ERROR(csv.HasColumn("sn") ? ReadAlibabaNodes(csv, workload)
                                          : ReadAlibabaPods(csv, workload));
    } else if (IsSwf(name, *text)) {
      logs.push_back({name, *std::move(text)});
    } else {
      ASSIGN_OR_RETURN(parsed.emplace_back(), ParseDocuments(name, bytes));
      std::ranges::copy(Field::DocumentsOf(*parsed.back()), std::back_inserter(documents));
    }
  }
  RETURN_IF_ERROR(ReadYaml(documents, workload));
  RETURN_IF_ERROR(ReadLogs(logs, swf_nodes, workload));
  if (workload.nodes.empty())
    return Invalid("the files have no nodes; add a cluster file or a list of nodes");
  if (workload.batches.empty())
    return Invalid("the files have no jobs; add a workload file, a log or a list of pods");
  return workload;
}

void AddPreference(const v1::Gang& preference, Workload& workload) {
  using Spec = std::shared_ptr<const v1::JobSpec>;
  std::map<Spec, Spec> replacements;
  for (JobBatch& batch : workload.batches) {
    if (!batch.spec->has_gang()) continue;
    Spec& replacement = replacements[batch.spec];
    if (replacement == nullptr) {
      v1::JobSpec spec = *batch.spec;
      spec.mutable_gang()->clear_preferred_labels();
      spec.mutable_gang()->MergeFrom(preference);
      replacement = std::make_shared<const v1::JobSpec>(std::move(spec));
    }
    batch.spec = replacement;
  }
  if (replacements.empty())
    workload.warnings.emplace_back("--prefer has no effect, because no job is a gang");
}

void IgnoreTimeLimits(Workload& workload) {
  using Spec = std::shared_ptr<const v1::JobSpec>;
  std::map<Spec, Spec> replacements;
  for (JobBatch& batch : workload.batches) {
    if (batch.spec->time_limit_ms() == 0) continue;
    Spec& replacement = replacements[batch.spec];
    if (replacement == nullptr) {
      v1::JobSpec unlimited = *batch.spec;
      unlimited.clear_time_limit_ms();
      replacement = std::make_shared<const v1::JobSpec>(std::move(unlimited));
    }
    batch.spec = replacement;
  }
  if (replacements.empty())
    workload.warnings.emplace_back(
        "--ignore-limits has no effect, because no job has a time limit");
}

}  // namespace berth::sim
