// Supervises Hadoop's MapReduce JobHistory server as a child process.
#pragma once

#include <mutex>

#include "api/yarn/settings.h"
#include "base/os/periodic_task.h"
#include "hadoop/installation.h"

namespace berth::yarn {

// Starts the JobHistory server, restarts it with a backoff when it exits, and stops it on
// destruction. If a berth server was killed and left one running, this object adopts that one.
class HistoryServer {
 public:
  // The log and the pid file are kept in `folder`. `settings` must outlive this object.
  HistoryServer(const Settings& settings, v1::HadoopSite site, Path folder);
  // Sends SIGTERM, and blocks for up to 5 s before sending SIGKILL.
  ~HistoryServer();

  // Says why the JobHistory server is not running, or is empty if all is well. Thread-safe.
  std::string warning() const;

 private:
  // Checks on the process, and returns the time until the next check.
  Duration Watch();
  Status Start();
  void Warn(std::string warning);
  // The JobHistory server inherits a lock on this file, so the file is locked exactly while it
  // runs.
  Path pid_file() const { return folder_ / "jobhistory.pid"; }
  Path log_file() const { return folder_ / "jobhistory.log"; }

  const Settings& settings_;
  v1::HadoopSite site_;
  Path folder_;
  pid_t child_ = 0;
  SteadyTime started_;
  Duration backoff_{};
  mutable std::mutex mutex_;
  std::string warning_;
  std::optional<PeriodicTask> watcher_;
};

}  // namespace berth::yarn
