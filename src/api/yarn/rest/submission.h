// Parses the body of POST /ws/v1/cluster/apps.
#pragma once

#include "api/yarn/wire.h"
#include "text/field.h"

namespace berth::yarn {

// Converts the JSON to the message that the IPC call submitApplication carries. An unknown key is
// an error.
Result<wire::Submission> ReadSubmission(const Field& document);

}  // namespace berth::yarn
