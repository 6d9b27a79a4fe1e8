// Mesos tasks and their status updates.
#pragma once

#include <map>
#include <string>

#include "api/mesos/master/framework.h"

namespace berth::mesos {

// The key prefix of stored::MesosTask records. The job's number follows it.
inline constexpr const char* kTaskRecords = "mesos/t";

// Follows the job of each task, and reports its changes as status updates. Updates are delivered at
// least once and in order: a task's next update is sent only when the previous one has been
// acknowledged. Pending updates are stored in the task's record. Runs on the core's thread.
class Tasks {
 public:
  explicit Tasks(Context& context) : context_(context) {}

  // Restores a task from its record. `framework` is null if the framework has been removed.
  void Recover(Framework* framework, stored::MesosTask record);
  // Adds a task whose job has just been leased, and sends TASK_STARTING.
  void Add(Framework& framework, stored::MesosTask record);
  void OnEvent(const stored::JobEvent& event);

  void Acknowledge(Framework& framework, const Call::Acknowledge& acknowledge);
  void Kill(Framework& framework, const Call::Kill& kill);
  void Reconcile(const Framework& framework, const Call::Reconcile& reconcile);
  // Reports a task that could not be launched. The update is sent once, and is not stored.
  void Refuse(const Framework& framework, const wire::TaskInfo& task, wire::TaskState state,
              wire::TaskStatus::Reason reason, const Status& cause);

  // Sends each task's oldest unacknowledged update again.
  void OnSubscribed(const Framework& framework);
  // Kills the framework's tasks, and drops their pending updates.
  void OnRemoved(Framework& framework, const std::string& reason);

  // How many tasks have ended in each state since this master was created.
  const std::map<wire::TaskState, int64_t>& ended() const { return ended_; }

 private:
  using Update = stored::MesosTask::Update;

  struct Task {
    // Null once the framework has been removed.
    Framework* framework = nullptr;
    stored::MesosTask record;
    Timer resend;
  };

  Task* Find(const Framework& framework, const std::string& id);
  // Sets the task's state and queues the update. The caller must then call Store.
  void AddUpdate(Task& task, Update update);
  // Sends the oldest pending update, and repeats it after `retry_interval`, which then doubles.
  void SendPendingUpdate(Task& task, Duration retry_interval);
  // Writes the task's record. If the task has ended and has no pending update, deletes the record
  // and destroys `task` instead.
  void Store(Task& task);
  void ReconcileTask(const Framework& framework, const std::string& id, const wire::AgentID* agent);
  // Sends an UPDATE event. The framework must acknowledge it if it has a `uuid`.
  void Send(const Framework& framework, const std::string& id, const Update& update,
            const std::optional<std::string>& agent, const std::string& uuid = "");

  Context& context_;
  absl::flat_hash_map<uint64_t, Task> tasks_;  // By the number of the job.
  std::map<wire::TaskState, int64_t> ended_;
};

}  // namespace berth::mesos
