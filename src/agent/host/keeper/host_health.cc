#include "agent/host/keeper/host_health.h"

#include <sys/statvfs.h>

#include "model/jobs/faults.h"

namespace berth {
namespace {

constexpr Duration kMaxFaultBackoff = std::chrono::minutes(5);
// A disk counts as full below 16 MiB or 1/128 of its size, whichever is less. That is far below
// what the output budget leaves free, so no job's output can take a node out of service.
constexpr uint64_t kMinFreeBytes = 16 * kMiB;
constexpr uint64_t kMinFreeDivisor = 128;

const char* DescribeFault(v1::StartError error) {
  switch (error) {
    case v1::START_ERROR_NAME_SERVICE: return "it cannot look up accounts";
    case v1::START_ERROR_RESOURCES: return "it cannot start processes";
    case v1::START_ERROR_DISK: return "it cannot write to its disk";
    default: return nullptr;
  }
}

bool IsFull(const Path& folder) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0) return false;
  return (disk.f_files > 0 && disk.f_favail == 0) ||
         disk.f_bavail * disk.f_frsize <
             std::min(kMinFreeBytes, disk.f_blocks * disk.f_frsize / kMinFreeDivisor);
}

}  // namespace

void HostHealth::NoteFailure(const v1::RunEnd& end, SteadyTime now) {
  const char* reason = DescribeFault(end.start_error());
  if (FaultOf(end) != Fault::kNode || reason == nullptr || !fault_.message.empty()) return;
  fault_ = {reason, end.start_error()};
  backoff_until_ = now + std::exchange(backoff_, std::min(2 * backoff_, kMaxFaultBackoff));
}

void HostHealth::Check(std::span<const Path> folders, SteadyTime now) {
  if (now >= backoff_until_) fault_ = {};
  if (const auto full = std::ranges::find_if(folders, IsFull); full != folders.end())
    fault_ = {fmt::format("the disk of {} is full", full->string()), v1::START_ERROR_DISK};
}

}  // namespace berth
