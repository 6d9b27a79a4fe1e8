#pragma once

#include <string>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// A column "Model" would leave the $model of a job's script empty, so the table gets the column
// under that name too. For $MODEL it is an error, because that may be meant as the system's own
// variable, as $RANDOM and $TMPDIR are. `file` is where the table came from.
Status MatchColumnCase(const std::string& file, v1::JobSpec& spec);

}  // namespace berth
