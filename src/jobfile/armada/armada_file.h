// Reads the job files of armadactl.
#pragma once

#include <functional>

#include "jobfile/job_options.h"
#include "text/field.h"

namespace berth {

// Whether the document has a `jobSetId`, or jobs with pod specs.
bool IsArmadaDocument(const Field& document);

// Calls `add` with each job, and stops at the first error. Fields that have no effect on a host are
// added to `ignored`.
Status ReadArmadaDocument(const Field& document, IgnoredKeys& ignored,
                          const std::function<Status(JobDraft)>& add);

}  // namespace berth
