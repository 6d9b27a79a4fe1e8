// The fields of a job that queries filter, sort and group by.
#pragma once

#include <string_view>

#include "model/jobs/job.h"

namespace berth {

// The searchable columns of one record, whether it is in memory or in history. The strings point
// into the job or the block that they were read from.
struct JobColumns {
  // The caller supplies the node's name, or leaves it empty, because reading it from the last run
  // costs more than all the other fields together.
  static JobColumns Of(const Job& job, std::string_view node) {
    const Template& shared = job.shared();
    return {.members = job.range(),
            .is_array = job.submission->is_array(),
            .state = job.state,
            .submit_time_us = Micros(job.submission->time),
            .end_time_us = HasEnded(job.state) ? job.progress().end_time_us() : 0,
            .queue = shared.queue,
            .job_set = shared.job_set,
            .name = job.submission->name,
            .owner = shared.owner,
            .node = node,
            .gang = shared.gang != nullptr ? shared.gang->id() : std::string_view()};
  }
  static JobColumns Of(const Job& job) {
    return Of(job, job.LastRun() != nullptr ? job.LastRun()->node() : std::string_view());
  }

  JobRange members;
  bool is_array = false;
  v1::JobState state = v1::JOB_STATE_UNSPECIFIED;
  int64_t submit_time_us = 0;
  int64_t end_time_us = 0;
  std::string_view queue;
  std::string_view job_set;
  std::string_view name;
  std::string_view owner;
  std::string_view node;
  std::string_view gang;  // The gang's id, or empty.
};

}  // namespace berth
