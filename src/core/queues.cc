#include "core/queues.h"

#include "model/spec.h"

namespace berth {
namespace {

Result<v1::Queue> Store(Recorder& recorder, v1::Queue queue, const std::string& author) {
  queue.DiscardUnknownFields();
  RETURN_IF_ERROR(ValidateQueue(queue));
  recorder.Control(author,
                   [&](stored::ControlEvent& event) { *event.mutable_queue_set() = queue; });
  return queue;
}

void Merge(const v1::JobSizeChange& change, v1::JobSize& size) {
  if (change.has_cpu_millis()) size.set_cpu_millis(change.cpu_millis());
  if (change.has_memory_bytes()) size.set_memory_bytes(change.memory_bytes());
  if (change.has_time_limit_ms()) size.set_time_limit_ms(change.time_limit_ms());
}

}  // namespace

Result<const Queue*> FindQueue(const State& state, const std::string& name) {
  if (const Queue* queue = state.queues.Find(name)) return queue;
  RETURN_IF_ERROR(Within("queue", ValidateIdentifier(name)));
  std::vector<std::string_view> names;
  state.queues.ForEach([&](const Queue& queue) { names.emplace_back(queue.name()); });
  const std::string suggestion = Suggestion(name, names);
  return Error(
      Code::kNotFound, "there is no queue '{}'{}", name,
      suggestion.empty() ? "; make it with 'berth queue create " + name + "'" : suggestion);
}

Result<v1::Queue> AddQueue(Recorder& recorder, v1::Queue queue, const std::string& author) {
  if (recorder.state().queues.Find(queue.name()) != nullptr) {
    return Error(Code::kAlreadyExists, "queue '{}' exists; change it with 'berth queue update'",
                 queue.name());
  }
  if (!queue.has_weight()) queue.set_weight(1);
  return Store(recorder, std::move(queue), author);
}

Result<v1::Queue> ChangeQueue(Recorder& recorder, const v1::UpdateQueueRequest& change,
                              const std::string& author) {
  ASSIGN_OR_RETURN(const Queue* old, FindQueue(recorder.state(), change.name()));
  v1::Queue queue = *old->settings;
  if (change.has_weight()) queue.set_weight(change.weight());
  if (change.has_defaults()) Merge(change.defaults(), *queue.mutable_defaults());
  if (change.has_maxima()) Merge(change.maxima(), *queue.mutable_maxima());
  return Store(recorder, std::move(queue), author);
}

Status RemoveQueue(Recorder& recorder, const std::string& name, const std::string& author) {
  const Queue* queue = recorder.state().queues.Find(name);
  if (queue == nullptr) return Error(Code::kNotFound, "there is no queue {}", Quoted(name));
  if (name == kDefaultQueue) {
    return Error(Code::kFailedPrecondition, "the queue '{}' cannot be deleted", name);
  }
  if (const int64_t live = queue->queued + queue->runs; live > 0) {
    return Error(Code::kFailedPrecondition,
                 "queue '{}' still has {}; wait, or use 'berth cancel --queue {} --all-users'",
                 name, Plural(live, "job"), name);
  }
  recorder.Control(author, [&](stored::ControlEvent& event) { event.set_queue_deleted(name); });
  return Ok();
}

}  // namespace berth
