#include "base/logging.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/strings.h"

namespace berth {

void WriteLog(Severity severity, std::string_view message) {
  // Never destroyed, because threads of gRPC may still log during exit.
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("berth", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return made;
  }();
  logger->log(severity == Severity::kInfo ? spdlog::level::info : spdlog::level::warn,
              Printable(message));
}

}  // namespace berth
