#pragma once

#include "agent/kubernetes/settings.h"
#include "base/options.h"

namespace berth::cli {

// The flags of `agent` that mean something only with --kubernetes.
Options KubernetesOptions(kubernetes::Settings& settings);

}  // namespace berth::cli
