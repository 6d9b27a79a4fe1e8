#pragma once

#include <set>
#include <string>
#include <string_view>

#include "berth/v1/types.pb.h"
#include "net/field.h"

namespace berth {

// The keys of a file that mean nothing to a job on a host, for one warning.
using IgnoredKeys = std::set<std::string, std::less<>>;

// Adds to `keys` those in `names`, separated by spaces, as keys that are only noted in `ignored`.
void Ignore(std::string_view names, IgnoredKeys& ignored, Field::Keys& keys);

// Reads a Kubernetes pod spec, with Armada's defaults, into the processes, resources and limits of
// `spec`. What would change the job's result or its rights, and cannot be honoured, is refused.
Status ReadPodSpec(const Field& pod, v1::JobSpec& spec, IgnoredKeys& ignored);

// Adds keys that are an error unless they are empty. `names` is as for Ignore.
void Refuse(std::string_view names, Field::Keys& keys);

// A map of Kubernetes' quantities. It has at least a thousandth of a CPU.
Status ReadResources(const Field& field, v1::Resources& resources);

}  // namespace berth
