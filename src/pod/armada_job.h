// Converts between Armada's jobs and berth's job specs. The spec keeps the whole submitted item,
// with its defaults filled in, as its payload. The payload's tag is the Kubernetes namespace.
#pragma once

#include "compat/armada/job.pb.h"
#include "model/jobs/job.h"
#include "pod/pod_spec.h"

namespace berth {

inline constexpr const char* kArmadaPayload = "armada.job";

// In Armada a lower priority runs first, and in berth a higher one, so the sign is flipped.
int32_t FromArmadaPriority(double priority);
inline double ToArmadaPriority(int32_t priority) {
  return priority == 0 ? 0 : -static_cast<double>(priority);
}

// An item has exactly one pod spec, in either `podSpec` or `podSpecs`. `path` names that field, for
// error messages. `spec` points into the item.
struct ItemPod {
  const kube::PodSpec* spec;
  const char* path;
};
Result<ItemPod> PodOf(const api::JobSubmitRequestItem& item);

// Converts an item, with Armada's defaults. The caller must set the queue and the job set. A
// container may give a request, a limit or neither, but the two must not differ. With
// `with_deadline`, a pod without a deadline gets Armada's default: 3 days, or 14 with a GPU. An
// error message starts with the field's path.
Result<v1::JobSpec> FromArmadaJob(api::JobSubmitRequestItem item, bool with_deadline);

// The item in the spec's payload, or nullopt if the job was not submitted in Armada's format.
std::optional<api::JobSubmitRequestItem> ItemOf(const v1::JobSpec& spec);

// Describes a job as Armada's API would, even one that was submitted in another format.
api::Job ToArmadaJob(const v1::JobSpec& spec, const std::string& ulid, const std::string& owner,
                     Time submitted);
std::string ExternalUriOf(const v1::JobSpec& spec);

inline std::string PodNameOf(const std::string& ulid) { return "armada-" + ulid + "-0"; }
inline std::string RunIdOf(const std::string& ulid, uint32_t run) {
  return fmt::format("{}-{}", ulid, run);
}

void SetTimestamp(int64_t time_us, google::protobuf::Timestamp& out);

}  // namespace berth
