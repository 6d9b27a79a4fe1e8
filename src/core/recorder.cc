#include "core/recorder.h"

namespace berth {

void Recorder::Submitted(std::string_view author, stored::Submitted submitted) {
  *Stamp(*row_.add_events()->mutable_job(), author).mutable_submitted() = std::move(submitted);
  ApplyLast();
}

void Recorder::Describe(const Job& job, v1::JobState after, stored::Subject& subject) {
  const Submission& submission = *job.submission;
  subject.set_number(submission.number);
  subject.set_index(job.index);
  subject.set_count(job.count);
  subject.set_step(job.step);
  subject.set_is_array(submission.is_array());
  subject.set_submit_time_us(Micros(submission.time));
  subject.set_queue(job.shared().queue);
  subject.set_job_set(job.shared().job_set);
  subject.set_name(submission.name);
  subject.set_owner(job.shared().owner);
  subject.set_before(job.state);
  subject.set_after(after);
  if (const v1::Run* run = job.LastRun()) {
    subject.set_run(run->number());
    subject.set_node(run->node());
  }
}

void Recorder::ApplyLast() {
  const stored::Event& event = *row_.events().rbegin();
  bytes_ += event.ByteSizeLong();
  model_.Apply(event);
}

stored::LogRow Recorder::TakeRow() {
  if (!row_.events().empty()) model_.EndRow();
  bytes_ = 0;
  return std::exchange(row_, {});
}

}  // namespace berth
