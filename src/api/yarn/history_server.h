#pragma once

#include <mutex>

#include "api/yarn/settings.h"
#include "base/background.h"
#include "hadoop/installation.h"

namespace berth::yarn {

// Keeps the stock JobHistory server running until it is destroyed. One that an earlier server was
// killed away from is taken over.
class HistoryServer {
 public:
  // Its log, and its process id, are in `folder`.
  HistoryServer(const Settings& settings, v1::HadoopSite site, Path folder);
  ~HistoryServer();

  // Empty while all is well. Thread-safe.
  std::string warning() const;

 private:
  Duration Watch();
  Status Start();
  void Warn(std::string warning);
  // The server holds a lock on it.
  Path pid_file() const { return folder_ / "jobhistory.pid"; }
  Path log_file() const { return folder_ / "jobhistory.log"; }

  const Settings& settings_;
  v1::HadoopSite site_;
  Path folder_;
  pid_t child_ = 0;
  SteadyTime started_;
  Duration pause_{};
  mutable std::mutex mutex_;
  std::string warning_;
  std::optional<Background> watcher_;
};

}  // namespace berth::yarn
