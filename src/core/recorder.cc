#include "core/recorder.h"

namespace berth {

void DescribePool(const Node& node, stored::Subject& subject) {
  if (node.description->pool != kDefaultPool) subject.set_pool(node.description->pool);
}

void Recorder::Notify(std::string_view author, const std::string& queue, const std::string& job_set,
                      const v1::Payload& payload) {
  stored::JobEvent& event = Stamp(*row_.add_events()->mutable_job(), author);
  event.mutable_subject()->set_queue(queue);
  event.mutable_subject()->set_job_set(job_set);
  *event.mutable_notice()->mutable_payload() = payload;
  ApplyLast();
}

void Recorder::Submitted(std::string_view author, stored::Submitted submitted) {
  *Stamp(*row_.add_events()->mutable_job(), author).mutable_submitted() = std::move(submitted);
  ApplyLast();
}

void Recorder::SetRecord(std::string key, std::string value) {
  Control("", [&](stored::ControlEvent& event) {
    event.mutable_record_set()->set_key(std::move(key));
    event.mutable_record_set()->set_value(std::move(value));
  });
}

void Recorder::DeleteRecord(const std::string& key) {
  Control("", [&](stored::ControlEvent& event) { event.set_record_deleted(key); });
}

void Recorder::Describe(const Job& job, v1::JobState after, stored::Subject& subject) const {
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
  if (job.LiveRun() != nullptr)
    DescribePool(*state().nodes.Find(job.progress().node_id()), subject);
  if (!job.shared().tag.empty()) subject.set_tag(job.shared().tag);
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
