#include "agent/health_check.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/logging.h"
#include "base/os/programs.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth {
namespace {

// A check that hangs, for example on a dead mount, counts as failed.
constexpr Duration kHealthCheckTimeout = std::chrono::seconds(20);

}  // namespace

HealthCheck::HealthCheck(Settings settings, std::function<void(const std::string&)> on_change)
    : settings_(std::move(settings)),
      on_change_(std::move(on_change)),
      abandon_(eventfd(0, EFD_CLOEXEC)) {
  Check();
  checker_.emplace("berth-health", [this] {
    if (std::exchange(is_past_first_wait_, true)) Check();
    return settings_.interval;
  });
}

HealthCheck::~HealthCheck() { eventfd_write(abandon_.get(), 1); }

void HealthCheck::Check() {
  // RunProgram takes its error message from stderr, but a check may print its reason on stdout.
  const Status status = RunProgram({.words = {"sh", "-c", "exec >&2; " + settings_.command},
                                    .environment = EnvironmentForPrograms(),
                                    .file = "/bin/sh"},
                                   kHealthCheckTimeout, abandon_.get())
                            .status();
  pollfd abandoned{abandon_.get(), POLLIN};
  if (poll(&abandoned, 1, 0) > 0 || std::exchange(healthy_, status.ok()) == status.ok()) return;
  if (healthy_) {
    LogInfo("the health check passes again");
    return on_change_("");
  }
  const std::string fault = "the health check fails: " + Printable(Shorten(MessageOf(status), 200));
  LogWarning("{}", fault);
  on_change_(fault);
}

}  // namespace berth
