#include "base/status.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace berth {

Status FormatError(Code code, fmt::string_view format, fmt::format_args args) {
  return {code, fmt::vformat(format, args)};
}

std::string ErrnoText(int error) { return std::generic_category().message(error); }

Status SystemError(std::string_view what) {
  const int error = errno;
  Code code = Code::kFailedPrecondition;
  if (error == ENOENT) code = Code::kNotFound;
  if (error == EACCES || error == EPERM) code = Code::kPermissionDenied;
  if (error == ENOSPC || error == EDQUOT) code = Code::kResourceExhausted;
  return Error(code, "{}: {}", what, ErrnoText(error));
}

Status Within(std::string_view context, const Status& status) {
  if (status.ok()) return status;
  return Error(status.code(), "{}: {}", context, MessageOf(status));
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "berth: internal error: {} does not hold at {}:{}\n", condition, file, line);
  std::abort();
}

}  // namespace berth
