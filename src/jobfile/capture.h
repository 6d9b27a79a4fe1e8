#pragma once

#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "jobfile/job_options.h"

namespace berth {

// Moves the drafts' specs into a request, with the tables of their sweep files. Jobs without an
// image get this process's directory, umask and, unless they opt out, environment.
Result<v1::SubmitRequest> Capture(Drafts& drafts);

}  // namespace berth
