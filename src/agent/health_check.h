#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/background.h"
#include "base/files.h"

namespace berth {

// Runs an operator's command again and again, for as long as it exists.
class HealthCheck {
 public:
  struct Settings {
    std::string command;  // For the shell.
    Duration interval = std::chrono::minutes(1);
  };

  // `on_change` is called when it starts to fail, with the reason, and with "" when it passes
  // again. The first check is over when this returns.
  HealthCheck(Settings settings, std::function<void(const std::string&)> on_change);
  ~HealthCheck();

 private:
  void Check();

  Settings settings_;
  std::function<void(const std::string&)> on_change_;
  Fd abandon_;
  bool healthy_ = true;
  bool has_rested_ = false;
  std::optional<Background> checker_;
};

}  // namespace berth
