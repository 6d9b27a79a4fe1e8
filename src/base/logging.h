// Diagnostic messages of a server, agent or keeper. They go to stderr, with control characters
// escaped. Thread-safe.
#pragma once

#include <fmt/format.h>

#include <string_view>

namespace berth {

enum class Severity { kInfo, kWarning };

void WriteLog(Severity severity, std::string_view message);

template <class... Args>
void LogInfo(fmt::format_string<Args...> format, const Args&... args) {
  WriteLog(Severity::kInfo, fmt::vformat(format, fmt::make_format_args(args...)));
}

template <class... Args>
void LogWarning(fmt::format_string<Args...> format, const Args&... args) {
  WriteLog(Severity::kWarning, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace berth
