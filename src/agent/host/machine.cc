#include "agent/host/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "agent/host/tracking/cgroup_files.h"
#include "base/strings.h"
#include "model/resources.h"

namespace berth {
namespace {

using Limit = std::optional<int64_t>;

// This process's cgroup, and those above it.
std::vector<Path> OwnCgroups(std::string_view controller) {
  const auto own = FindOwnCgroup(controller);
  if (!own) return {};
  std::vector<Path> folders = {own->folder};
  while (folders.back() != own->mount) folders.push_back(folders.back().parent_path());
  return folders;
}

// Lowers `amount` to the smallest limit that `read` finds in those cgroups.
template <class Read>
void ApplyLimits(std::string_view controller, int64_t& amount, Read read) {
  for (const Path& folder : OwnCgroups(controller)) {
    if (const Limit limit = read(folder); limit > 0) amount = std::min(amount, *limit);
  }
}

Limit CpuMillis(Limit quota, Limit period) {
  return quota > 0 && period > 0 ? Limit(*quota * 1000 / *period) : std::nullopt;
}

int64_t DiscoverCpuMillis() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  int64_t millis = 1000 * (known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN));
  ApplyLimits("cpu", millis, [](const Path& folder) {
    return CpuMillis(ReadKeyedNumber(folder / "cpu.cfs_quota_us"),
                     ReadKeyedNumber(folder / "cpu.cfs_period_us"));
  });
  ApplyLimits("", millis, [](const Path& folder) {
    const std::string text = ReadFile(folder / "cpu.max").value_or("");
    return CpuMillis(ParseKeyedNumber(text),
                     ParseKeyedNumber(SplitOnce(text, ' ').after.value_or("")));
  });
  return millis;
}

int64_t DiscoverMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  ApplyLimits("memory", bytes,
              [](const Path& folder) { return ReadKeyedNumber(folder / "memory.limit_in_bytes"); });
  ApplyLimits("", bytes, [](const Path& folder) { return ReadKeyedNumber(folder / "memory.max"); });
  return bytes;
}

}  // namespace

v1::Resources DiscoverMachine(const Path& folder) {
  v1::Resources machine;
  machine.set_cpu_millis(DiscoverCpuMillis());
  machine.set_memory_bytes(DiscoverMemory());
  if (struct statvfs disk{}; statvfs(folder.c_str(), &disk) == 0) {
    (*machine.mutable_named())[std::string(kEphemeralStorage)] =
        static_cast<int64_t>(std::min<uint64_t>(disk.f_blocks * disk.f_frsize, limits::kQuantity));
  }
  return machine;
}

int64_t DiscoverTaskCapacity() {
  int64_t tasks = std::min(ReadKeyedNumber("/proc/sys/kernel/pid_max").value_or(INT32_MAX),
                           ReadKeyedNumber("/proc/sys/kernel/threads-max").value_or(INT32_MAX));
  if (rlimit limit{}; geteuid() != 0 && getrlimit(RLIMIT_NPROC, &limit) == 0)
    tasks = static_cast<int64_t>(std::min<rlim_t>(tasks, limit.rlim_cur));
  for (const char* controller : {"pids", ""})
    ApplyLimits(controller, tasks,
                [](const Path& folder) { return ReadKeyedNumber(folder / "pids.max"); });
  return tasks;
}

MemoryGauge::MemoryGauge() : version_1_(OwnCgroups("memory")), version_2_(OwnCgroups("")) {}

int64_t MemoryGauge::Headroom() const {
  const std::string machine = ReadFile("/proc/meminfo").value_or("");
  int64_t headroom = ParseKeyedNumber(machine, "MemAvailable:").value_or(0) * kKiB;
  const int64_t total = ParseKeyedNumber(machine, "MemTotal:").value_or(0) * kKiB;
  const auto apply = [&](const Path& folder, const char* most, const char* used,
                         const std::string& prefix) {
    const Limit limit = ReadKeyedNumber(folder / most);
    if (!limit || *limit >= total) return;
    const std::string figures = ReadFile(folder / "memory.stat").value_or("");
    headroom =
        std::min(headroom, *limit - ReadKeyedNumber(folder / used).value_or(0) +
                               ParseKeyedNumber(figures, prefix + "inactive_file").value_or(0) +
                               ParseKeyedNumber(figures, prefix + "active_file").value_or(0));
  };
  for (const Path& folder : version_1_)
    apply(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  for (const Path& folder : version_2_) apply(folder, "memory.max", "memory.current", "");
  return std::max<int64_t>(headroom, 0);
}

}  // namespace berth
