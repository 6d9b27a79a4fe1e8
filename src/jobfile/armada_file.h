#pragma once

#include <functional>

#include "jobfile/job_options.h"
#include "net/field.h"

namespace berth {

bool IsArmadaDocument(const Field& document);

// Calls `add` with each job, and stops at its first error.
Status ReadArmadaDocument(const Field& document, IgnoredKeys& ignored,
                          const std::function<Status(Draft)>& add);

}  // namespace berth
