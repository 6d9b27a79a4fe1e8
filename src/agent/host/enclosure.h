// What holds the processes of a run together: a cgroup or, without one, their descent.
#pragma once

#include <sys/types.h>

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "berth/agent/keeper.pb.h"

namespace berth {

// Destroy it only when it has no processes that can be killed.
class Enclosure {
 public:
  struct Use {
    int64_t cpu_us = 0;  // 0 if it is not measured, as is the next.
    int64_t peak_memory_bytes = 0;
    bool out_of_memory = false;  // The kernel has killed one of its processes for memory.
    bool hit_process_limit = false;
  };

  struct Sample {
    int64_t cpu_us = 0;               // So far.
    int64_t memory_bytes = 0;         // Without the cached files that it has not used lately.
    int64_t unreclaimable_bytes = 0;  // Without any cached file.
    int64_t unlimited_tasks = 0;  // Its processes and threads, if the kernel does not limit those.
  };

  virtual ~Enclosure() = default;

  // A new process enters by writing "0" to each of these descriptors. If there are none, it must
  // make itself a subreaper instead.
  virtual std::vector<int> Entrances() const = 0;
  // Its cgroups, into which a process that exists can be moved.
  virtual std::vector<Path> Cgroups() const { return {}; }

  // About the processes that the keeper itself starts.
  virtual void OnStarted(pid_t /*pid*/) {}
  virtual void OnReaped(pid_t /*pid*/) {}

  // Those that are alive.
  virtual std::vector<pid_t> Processes() const = 0;
  // Before they are killed, so that none can put a new one in its place.
  virtual void StopForks() {}
  virtual Sample TakeSample() const = 0;
  // Call it once, at the end.
  virtual Use Measure() = 0;
};

// Must outlive its enclosures. Its destruction removes the cgroups that it made.
class Enclosures {
 public:
  virtual ~Enclosures() = default;

  struct Limits {
    int64_t cpu_millis = 0;
    int64_t memory_bytes = 0;  // 0 means no limit.
    int64_t tasks = 0;         // Processes and threads.
  };

  virtual Result<std::unique_ptr<Enclosure>> Make(const std::string& ulid,
                                                  const Limits& limits) = 0;
  // For all of its enclosures together, where the kernel can.
  virtual void LimitTasks(int64_t /*tasks*/) {}
  // The cgroups below which all of its own are.
  virtual std::vector<std::string> Roots() const = 0;
};

// Below this process's own cgroup, in one called `name`. Whatever was in that is killed.
Result<std::unique_ptr<Enclosures>> OpenCgroups(const std::string& name);
Result<std::unique_ptr<Enclosures>> OpenCgroupsV1(const std::string& name);
Result<std::unique_ptr<Enclosures>> OpenCgroupsV2(const std::string& name);

// Enforces nothing, and measures only living processes. This process must be a subreaper, and have
// no children but those of runs and `helpers`, which must outlive the result.
std::unique_ptr<Enclosures> OpenFamilies(const std::set<pid_t>& helpers);
// What KillOrphans needs to know a process by.
agent::StartedProcess IdentifyProcess(pid_t pid);
// Kills the processes of these runs that an earlier keeper left, and their descendants.
void KillOrphans(std::span<const agent::JournalEntry> runs);

}  // namespace berth
