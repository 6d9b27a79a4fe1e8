// The operator's health check of a node.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/os/files.h"
#include "base/os/periodic_task.h"

namespace berth {

// Runs a command periodically, on a thread of its own. Destruction aborts a check in progress.
class HealthCheck {
 public:
  struct Settings {
    std::string command;  // Run by /bin/sh. It passes if it exits with 0.
    Duration interval = std::chrono::minutes(1);
  };

  // Calls `on_change` with the reason when the check starts to fail, and with "" when it passes
  // again. The first check runs within the constructor.
  HealthCheck(Settings settings, std::function<void(const std::string&)> on_change);
  ~HealthCheck();

 private:
  void Check();

  Settings settings_;
  std::function<void(const std::string&)> on_change_;
  Fd abandon_;
  bool healthy_ = true;
  bool is_past_first_wait_ = false;
  std::optional<PeriodicTask> checker_;
};

}  // namespace berth
