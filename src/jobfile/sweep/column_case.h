// Handles a sweep's column whose name differs only in case from a variable that the job reads.
#pragma once

#include <string>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// If the table has a column "Model" and the job's script reads $model, the variable would be empty,
// so the column is copied under that name too. If the script reads $MODEL, that is an error
// instead: a name in capitals may mean a variable of the system, such as $RANDOM or $TMPDIR.
//
// `file` is the table's source, for the message.
Status MatchColumnCase(const std::string& file, v1::JobSpec& spec);

}  // namespace berth
