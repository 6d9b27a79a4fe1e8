// The job flag --every.
#pragma once

#include "jobfile/job_options.h"

namespace berth {

// Part of JobOptions. A line that names no time zone gets this machine's.
Options ScheduleOptions(JobDraft& draft);

}  // namespace berth
