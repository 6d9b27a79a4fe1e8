#pragma once

#include "base/options.h"
#include "berth/v1/api.pb.h"

namespace berth::cli {

// The flags that select jobs.
Options SelectionOptions(v1::Selection& selection);

// Adds the operands as ids.
Status SelectIds(const Flags& flags, v1::Selection& selection);

}  // namespace berth::cli
