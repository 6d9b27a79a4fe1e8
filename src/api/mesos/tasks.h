#pragma once

#include <map>
#include <string>

#include "api/mesos/framework.h"

namespace berth::mesos {

inline constexpr const char* kTaskRecords = "mesos/t";

// The tasks, and their status updates: at least once, in order, and one at a time for each.
class Tasks {
 public:
  explicit Tasks(Context& context) : context_(context) {}

  // From its record. `framework` is null if that has been removed.
  void Recover(Framework* framework, stored::MesosTask record);
  // Its job has just been leased.
  void Add(Framework& framework, stored::MesosTask record);
  void OnEvent(const stored::JobEvent& event);

  void Acknowledge(Framework& framework, const Call::Acknowledge& acknowledge);
  void Kill(Framework& framework, const Call::Kill& kill);
  void Reconcile(const Framework& framework, const Call::Reconcile& reconcile);
  // Of a task that never came to be. It is sent once.
  void Refuse(const Framework& framework, const wire::TaskInfo& task, wire::TaskState state,
              wire::TaskStatus::Reason reason, const Status& cause);

  void OnSubscribed(const Framework& framework);
  // Kills its tasks, and forgets their updates.
  void OnRemoved(Framework& framework, const std::string& reason);

  // How many have ended in each state since the start.
  const std::map<wire::TaskState, int64_t>& ended() const { return ended_; }

 private:
  using Update = stored::MesosTask::Update;

  struct Task {
    Framework* framework = nullptr;
    stored::MesosTask record;
    Timer resend;
  };

  Task* Find(const Framework& framework, const std::string& id);
  void Note(Task& task, Update update);
  void Deliver(Task& task, Duration patience);
  // Writes its record, or forgets it if it is done with.
  void Store(Task& task);
  void Answer(const Framework& framework, const std::string& id, const wire::AgentID* agent);
  void Send(const Framework& framework, const std::string& id, const Update& update,
            const std::optional<std::string>& agent, const std::string& uuid = "");

  Context& context_;
  absl::flat_hash_map<uint64_t, Task> tasks_;  // By the number of the job.
  std::map<wire::TaskState, int64_t> ended_;
};

}  // namespace berth::mesos
