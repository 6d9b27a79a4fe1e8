#pragma once

#include "agent/kubernetes/settings.h"
#include "agent/launcher.h"

namespace berth::kubernetes {

// Runs jobs as pods, on the nodes of one cluster. It keeps nothing but their output: its pods are
// its journal. It fails if the credentials cannot be read, and waits for a cluster that is down.
Result<std::unique_ptr<Launcher>> MakeLauncher(Settings settings);

}  // namespace berth::kubernetes
