// Error handling. A failure that a user, a peer or a disk can cause is returned as a Status. A
// broken invariant stops the process through BERTH_CHECK.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>

namespace berth {

using Status = absl::Status;
using Code = absl::StatusCode;
template <class T>
using Result = absl::StatusOr<T>;

inline Status Ok() { return absl::OkStatus(); }

Status FormatError(Code code, fmt::string_view format, fmt::format_args args);

template <class... Args>
Status Error(Code code, fmt::format_string<Args...> format, const Args&... args) {
  return FormatError(code, format, fmt::make_format_args(args...));
}

template <class... Args>
Status Invalid(fmt::format_string<Args...> format, const Args&... args) {
  return FormatError(Code::kInvalidArgument, format, fmt::make_format_args(args...));
}

// An error for the current errno, with the message "WHAT: ERRNO'S TEXT". The code is kNotFound,
// kPermissionDenied, kResourceExhausted for a full disk, or else kFailedPrecondition.
Status SystemError(std::string_view what);
std::string ErrnoText(int error);

// Puts "CONTEXT: " before the message of an error. An OK status is returned unchanged.
Status Within(std::string_view context, const Status& status);

inline std::string_view MessageOf(const Status& status) {
  return {status.message().data(), status.message().size()};
}

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace berth

// Aborts unless `condition` holds, in release builds too. No request may be able to make a check
// fail.
#define BERTH_CHECK(condition) \
  ((condition) ? void() : ::berth::CheckFailed(#condition, __FILE__, __LINE__))

#define RETURN_IF_ERROR(expression)                              \
  do {                                                           \
    if (::berth::Status status_ = (expression); !status_.ok()) { \
      return status_;                                            \
    }                                                            \
  } while (false)

#define BERTH_PASTE_INNER(a, b) a##b
#define BERTH_PASTE(a, b) BERTH_PASTE_INNER(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define BERTH_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                              \
  if (!result.ok()) return result.status();                \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  BERTH_ASSIGN_OR_RETURN(BERTH_PASTE(result_, __COUNTER__), target, expression)
