// The flags of `berth agent --kubernetes`.
#pragma once

#include "agent/kubernetes/settings.h"
#include "text/options.h"

namespace berth::cli {

// Flags that have a meaning only with --kubernetes. `settings` must outlive them.
Options KubernetesOptions(kubernetes::Settings& settings);

}  // namespace berth::cli
