#pragma once

#include "api/yarn/wire.h"
#include "net/field.h"

namespace berth::yarn {

// From the JSON of the REST API. An unknown key is an error.
Result<wire::Submission> ReadSubmission(const Field& document);

}  // namespace berth::yarn
