#include "model/model.h"

#include <algorithm>

#include "model/spec.h"

namespace berth {

Model::Model(State state) : state_(std::move(state)), jobs_on_(state_.NextNodeId()) {
  state_.queues.ForEach([&](const Queue& queue) {
    if (queue.settings->closed()) closed_queues_.insert(queue.name());
  });
  state_.nodes.ForEach([&](const Node& node) { node_ids_[node.name()] = node.id(); });
  state_.jobs.ForEach([&](const Job& job) {
    if (job.LiveRun() != nullptr) jobs_on_[job.progress().node_id()].insert(job.id());
    if (job.IsSettled()) settled_.emplace_back(job.progress().settled_sequence(), job.id());
  });
  std::ranges::sort(settled_);
  state_.keys.ForEach([&](const auto& key) { recent_keys_.push_back(key); });
  std::ranges::sort(recent_keys_, {}, [](const auto& key) { return key->use.number; });
}

const Node* Model::FindNode(const std::string& name) const {
  const auto found = node_ids_.find(name);
  return found == node_ids_.end() ? nullptr : state_.nodes.Find(found->second);
}

void Model::Observe(ModelObserver& observer) {
  observer_ = &observer;
  state_.queues.ForEach([&](const Queue& queue) { observer.OnQueue(queue); });
  state_.ForEachNodeEver([&](const Node& node) { observer.OnNode(node); });
  state_.jobs.ForEach([&](const Job& job) {
    if (job.state == v1::JOB_STATE_QUEUED) observer.OnQueued(job);
    if (job.LiveRun() != nullptr) observer.OnRunBegan(job);
    if (job.IsLeaving()) observer.OnRunLeaving(job);
  });
}

void Model::Apply(const stored::Event& event) {
  state_.time = FromMicros(event.has_job() ? event.job().time_us() : event.control().time_us());
  if (event.has_job()) {
    Apply(event.job());
  } else {
    Apply(event.control());
  }
}

void Model::Retire(uint64_t sequence, Time keys_before) {
  BERTH_CHECK(sequence <= state_.sequence);
  state_.retired_through = std::max(state_.retired_through, sequence);
  for (; !settled_.empty() && settled_.front().first <= sequence; settled_.pop_front()) {
    state_.jobs.Erase(settled_.front().second);
  }
  for (; !recent_keys_.empty(); recent_keys_.pop_front()) {
    const auto& key = recent_keys_.front();
    if (key->sequence > sequence || key->use.time >= keys_before) break;
    state_.keys_retired_through = key->sequence;
    // The key may have expired and been used again.
    const auto* current = state_.keys.Find(key->scoped_key);
    if (current != nullptr && *current == key) state_.keys.Erase(key->scoped_key);
  }
}

void Model::Apply(const stored::ControlEvent& event) {
  switch (event.change_case()) {
    case stored::ControlEvent::kQueueSet: SetQueue(event.queue_set()); break;
    case stored::ControlEvent::kQueueDeleted:
      state_.queues.Erase(event.queue_deleted());
      closed_queues_.erase(event.queue_deleted());
      state_.cordons.Erase({v1::CORDON_KIND_QUEUE, event.queue_deleted()});
      if (observer_ != nullptr) observer_->OnQueueDeleted(event.queue_deleted());
      break;
    case stored::ControlEvent::kNodeSet: SetNode(event.node_set()); break;
    case stored::ControlEvent::kCordonSet: SetCordon(event.cordon_set(), true); break;
    case stored::ControlEvent::kCordonLifted: SetCordon(event.cordon_lifted(), false); break;
    case stored::ControlEvent::kNextNumber:
      state_.next_number = std::max(state_.next_number, event.next_number());
      break;
    case stored::ControlEvent::kRetryPolicySet: SetRetryPolicy(event.retry_policy_set()); break;
    case stored::ControlEvent::kRetryPolicyDeleted:
      state_.retry_policies.Erase(event.retry_policy_deleted());
      break;
    case stored::ControlEvent::kRecordSet: SetRecord(event.record_set()); break;
    case stored::ControlEvent::kRecordDeleted: state_.records.Erase(event.record_deleted()); break;
    case stored::ControlEvent::kBulkAction:
    case stored::ControlEvent::kExecutorDeleted: break;
    case stored::ControlEvent::CHANGE_NOT_SET: BERTH_CHECK(false);
  }
}

void Model::SetQueue(const v1::Queue& settings) {
  const Queue* old = state_.queues.Find(settings.name());
  Queue queue = old != nullptr ? *old : Queue();
  queue.settings = std::make_shared<const v1::Queue>(settings);
  state_.queues.Set(settings.name(), queue);
  closed_queues_.erase(settings.name());
  if (settings.closed()) closed_queues_.insert(settings.name());
  if (observer_ != nullptr) observer_->OnQueue(queue);
}

void Model::SetRetryPolicy(const v1::RetryPolicy& policy) {
  state_.retry_policies.Set(policy.name(), std::make_shared<const v1::RetryPolicy>(policy));
}

void Model::SetRecord(const stored::Record& record) {
  state_.records.Set(record.key(), std::make_shared<const stored::Record>(record));
}

void Model::SetCordon(const v1::Cordon& cordon, bool is_set) {
  const CordonKey key(cordon.kind(), cordon.name());
  if (is_set) {
    state_.cordons.Set(key, std::make_shared<const v1::Cordon>(cordon));
  } else {
    state_.cordons.Erase(key);
  }
  if (observer_ != nullptr) observer_->OnCordon(cordon);
}

void Model::CountCapacity(const Node& node, int64_t sign) {
  const std::string& pool = node.described->pool;
  state_.known_capacity.Add(node.capacity(), sign);
  if (state_.pools.Find(pool) == nullptr) state_.pools.Set(pool, {});
  state_.pools.Mutable(pool).Add(node.capacity(), sign);
  if (*state_.pools.Find(pool) == Resources()) state_.pools.Erase(pool);
}

void Model::SetNode(const stored::NodeSet& record) {
  Node node;
  if (const Node* old = state_.nodes.Find(record.id())) {
    node = *old;
    CountCapacity(node, -1);
  } else {
    BERTH_CHECK(record.id() == jobs_on_.size());
    jobs_on_.emplace_back();
  }
  node.described = std::make_shared<const Node::Description>(record);
  CountCapacity(node, 1);
  if (record.removed()) {
    BERTH_CHECK(node.runs == 0);
    node_ids_.erase(node.name());
    state_.nodes.Erase(record.id());
    state_.removed_nodes.Set(record.id(), node);
  } else {
    node_ids_[node.name()] = record.id();
    state_.nodes.Set(record.id(), node);
  }
  if (observer_ != nullptr) observer_->OnNode(node);
}

void Model::Submit(const stored::Submitted& submitted, Time time) {
  BERTH_CHECK(submitted.first_number() == state_.next_number);
  const uint64_t sequence = state_.sequence + 1;
  const Environment inherited = templates_.Intern(submitted.environment());
  const Environment none = templates_.Intern("");
  std::vector<std::shared_ptr<const Template>> templates;
  for (const stored::Template& shared : submitted.templates()) {
    templates.push_back(
        templates_.Intern(SerializeStably(shared), shared.spec().inherit_env() ? inherited : none));
  }

  for (const stored::Submitted::Entry& entry : submitted.entries()) {
    const stored::Particulars& particulars = entry.particulars();
    const auto submission = std::make_shared<const Submission>(
        state_.next_number++, time, sequence, templates.at(entry.template_index()), particulars);
    for (const JobRange& members : MembersOf(submission->number, particulars.array())) {
      Job job{.submission = submission,
              .index = members.index,
              .count = members.count,
              .step = members.step};
      Enlist(job);
      Put(std::move(job));
    }
    if (particulars.key().empty()) continue;
    recent_keys_.push_back(std::make_shared<const State::RecentKey>(
        State::RecentKey{ScopedKey(submission->shared->queue, particulars.key()),
                         {particulars.key_digest(), submission->number, time},
                         sequence}));
    state_.keys.Set(recent_keys_.back()->scoped_key, recent_keys_.back());
  }
}

void Model::Apply(const stored::JobEvent& event) {
  if (event.has_submitted()) return Submit(event.submitted(), FromMicros(event.time_us()));

  if (event.has_notice()) return;

  const stored::Subject& subject = event.subject();
  Job job = Isolate(RangeOf(subject));
  BERTH_CHECK(job.state == subject.before() && !job.IsSettled());
  BERTH_CHECK(!HasEnded(job.state) || subject.after() == job.state);

  const bool was_leaving = job.IsLeaving();
  auto progress = std::make_shared<stored::Progress>(job.progress());
  if (event.has_leased() || event.has_started() || event.has_run_ended())
    ChangeRuns(event, *progress);
  if (event.has_reprioritized()) progress->set_priority(event.reprioritized().priority());
  if (event.has_preempted()) progress->set_preempted(true);
  if (!HasEnded(job.state) && (subject.after() != job.state || event.has_preempted())) {
    if (const std::string& reason = ReasonOf(event); reason != progress->reason())
      progress->set_reason(reason);
    if (HasEnded(subject.after())) progress->set_end_time_us(event.time_us());
    if (event.has_cancelled()) {
      progress->set_cancelled_by(event.author());
      progress->set_remark(event.cancelled().remark());
    }
  }
  if (subject.settled()) progress->set_settled_sequence(state_.sequence + 1);
  job.past = std::move(progress);
  job.state = subject.after();
  BERTH_CHECK(job.IsSettled() == (HasEnded(job.state) && job.LiveRun() == nullptr));

  if (event.has_leased()) CountRun(job, 1);
  if (event.has_run_ended()) CountRun(job, -1);
  if (event.run_ended().has_amended()) Amend(job, event.run_ended().amended());
  if (observer_ != nullptr && job.IsLeaving() && !was_leaving) observer_->OnRunLeaving(job);
  if (job.IsSettled()) Settle(job);
  Put(std::move(job));
}

// The other members of its array keep the submission that they have.
void Model::Amend(Job& job, const stored::Template& amended) {
  stored::JobRecord record;
  WriteRecord(job, /*with_submission=*/true, record);
  job.submission =
      ReadSubmission(record, templates_.Intern(SerializeStably(amended), job.shared().environment));
}

void Model::Enlist(const Job& job) {
  if (job.shared().gang == nullptr) return;
  const std::string key = job.GangKey();
  if (state_.gangs.Find(key) == nullptr) {
    state_.gangs.Set(key, {.key = key, .founder = job.submission->shared});
  }
  Gang& gang = state_.gangs.Mutable(key);
  gang.submissions.Set(job.submission->number, job.submission->number);
  if (std::ranges::none_of(gang.kinds,
                           [&](const auto& kind) { return kind->key == job.needs().key; }))
    gang.kinds.push_back(job.shared().needs);
  gang.arrived += job.count;
  gang.unsettled += job.count;
}

void Model::Settle(const Job& job) {
  settled_.emplace_back(state_.sequence + 1, job.id());
  if (job.shared().gang == nullptr) return;
  const std::string key = job.GangKey();
  Gang& gang = state_.gangs.Mutable(key);
  gang.unsettled -= job.count;
  if (gang.unsettled == 0) state_.gangs.Erase(key);
}

void Model::ChangeRuns(const stored::JobEvent& event, stored::Progress& progress) {
  const stored::Subject& subject = event.subject();
  if (event.has_leased()) {
    BERTH_CHECK(subject.before() == v1::JOB_STATE_QUEUED && subject.count() == 1);
    v1::Run& run = *progress.add_runs();
    run.set_number(progress.runs_size());
    run.set_node(state_.nodes.Find(event.leased().node_id())->name());
    run.set_state(v1::RUN_STATE_LEASED);
    run.set_lease_time_us(event.time_us());
    run.set_reserved_memory_bytes(event.leased().memory_bytes());
    ForEachDevice(event.leased().gpus(), [&](uint32_t device) { run.add_gpus(device); });
    progress.set_node_id(event.leased().node_id());
    progress.set_sheltered(event.leased().sheltered());
    return;
  }

  BERTH_CHECK(subject.run() > 0 && static_cast<int>(subject.run()) == progress.runs_size());
  v1::Run& run = *progress.mutable_runs()->rbegin();
  BERTH_CHECK(run.state() != v1::RUN_STATE_ENDED);
  if (event.has_started()) {
    run.set_state(v1::RUN_STATE_RUNNING);
    run.set_start_time_us(event.started().start_time_us());
    if (!event.started().addresses().empty())
      *run.mutable_addresses() = event.started().addresses();
  } else {
    BERTH_CHECK(event.has_run_ended());
    run.set_state(v1::RUN_STATE_ENDED);
    if (run.start_time_us() == 0) run.set_start_time_us(event.run_ended().start_time_us());
    *run.mutable_end() = event.run_ended().end();
    progress.set_preempted(false);
  }
}

Job Model::Isolate(JobRange members) {
  const Job* found = state_.FindJob(members.first());
  BERTH_CHECK(found != nullptr);
  const JobRange all = found->range();
  BERTH_CHECK(all.Between(members.index, members.last().index) == members);
  Job whole = *found;
  CountQueued(whole, -1);
  if (members == all) return whole;

  if (members.index > all.index) Put(whole.Narrowed(*all.Between(0, members.index - 1)));
  if (const auto rest = all.Between(members.last().index + 1, all.last().index)) {
    Put(whole.Narrowed(*rest));
  }
  return whole.Narrowed(members);
}

void Model::Put(Job job) {
  CountQueued(job, 1);
  const JobId id = job.id();
  state_.jobs.Set(id, std::move(job));
}

void Model::CountQueued(const Job& job, int64_t sign) {
  if (job.state != v1::JOB_STATE_QUEUED) return;
  state_.queues.Mutable(job.shared().queue).queued += sign * job.count;
  if (job.shared().gang != nullptr) state_.gangs.Mutable(job.GangKey()).queued += sign * job.count;
  if (observer_ == nullptr) return;
  if (sign > 0) {
    observer_->OnQueued(job);
  } else {
    observer_->OnDequeued(job);
  }
}

void Model::CountRun(const Job& job, int64_t sign) {
  const Resources allocation = job.Allocation();
  Queue& queue = state_.queues.Mutable(job.shared().queue);
  queue.runs += sign;
  queue.allocated.Add(allocation, sign);
  Node& node = state_.nodes.Mutable(job.progress().node_id());
  node.runs += sign;
  node.allocated.Add(allocation, sign);
  for (const auto& [whose, amounts] : job.needs().reserved)
    node.reserved_allocated.Add(amounts, sign);
  for (const size_t device : job.LastRun()->gpus()) {
    node.gpus_allocated.resize(std::max(node.gpus_allocated.size(), device + 1));
    node.gpus_allocated[device] += sign * PerDevice(allocation.gpu_millis);
  }
  if (sign > 0) {
    jobs_on_[node.id()].insert(job.id());
  } else {
    jobs_on_[node.id()].erase(job.id());
  }
  if (observer_ == nullptr) return;
  if (sign > 0) {
    observer_->OnRunBegan(job);
  } else {
    observer_->OnRunEnded(job);
  }
}

}  // namespace berth
