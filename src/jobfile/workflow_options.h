// The flags for sweeps, pipelines, retries, warnings and output files.

#pragma once

#include "jobfile/job_options.h"

namespace berth {

Options WorkflowOptions(JobDraft& draft);

// These format a value in the flags' syntax: "after 12", "after-any set:shards", "USR1@2m", "on
// 75,oom, after 10s".
std::string FormatDependency(const v1::Dependency& dependency);
std::string FormatWarning(const v1::Warning& warning);
std::string FormatRetryRules(const v1::RetryRules& rules);

}  // namespace berth
