// Armada's jobs as job specs, and back. The spec's payload is the whole item with its defaults, and
// the payload's tag is the namespace.
#pragma once

#include "compat/armada/job.pb.h"
#include "model/job.h"
#include "pod/pod_spec.h"

namespace berth {

inline constexpr const char* kArmadaPayload = "armada.job";

// In Armada the lower one runs first.
int32_t FromArmadaPriority(double priority);
inline double ToArmadaPriority(int32_t priority) {
  return priority == 0 ? 0 : -static_cast<double>(priority);
}

// The item's one pod spec, and the field that has it.
struct ItemPod {
  const kube::PodSpec* spec;
  const char* path;
};
Result<ItemPod> PodOf(const api::JobSubmitRequestItem& item);

// Leaves the queue and the job set to the caller. A container may give a request, a limit or
// neither. `with_deadline` gives a pod that has none Armada's own. Errors start with the field.
Result<v1::JobSpec> FromArmadaJob(api::JobSubmitRequestItem item, bool with_deadline);

// What was submitted, if the job is one of Armada's.
std::optional<api::JobSubmitRequestItem> ItemOf(const v1::JobSpec& spec);

// Any job, as Armada would return it.
api::Job ToArmadaJob(const v1::JobSpec& spec, const std::string& ulid, const std::string& owner,
                     Time submitted);
std::string ExternalUriOf(const v1::JobSpec& spec);

inline std::string PodNameOf(const std::string& ulid) { return "armada-" + ulid + "-0"; }
inline std::string RunIdOf(const std::string& ulid, uint32_t run) {
  return fmt::format("{}-{}", ulid, run);
}

void SetTimestamp(int64_t time_us, google::protobuf::Timestamp& out);

}  // namespace berth
