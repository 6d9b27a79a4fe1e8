#include "agent/host/machine.h"

#include <sched.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "agent/host/cgroup_tree.h"
#include "base/text.h"
#include "model/resources.h"

namespace berth {
namespace {

using Limit = std::optional<int64_t>;

// Lowers `amount` to the limits of this process's cgroup and of those above it.
template <class Read>
void ApplyLimits(std::string_view controller, int64_t& amount, Read read) {
  const auto own = FindOwnCgroup(controller);
  if (!own) return;
  for (Path folder = own->folder;; folder = folder.parent_path()) {
    if (const Limit limit = read(folder); limit > 0) amount = std::min(amount, *limit);
    if (folder == own->mount) return;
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
    return CpuMillis(ReadNumber(folder / "cpu.cfs_quota_us"),
                     ReadNumber(folder / "cpu.cfs_period_us"));
  });
  ApplyLimits("", millis, [](const Path& folder) {
    const std::string text = ReadFile(folder / "cpu.max").value_or("");
    return CpuMillis(NumberIn(text), NumberIn(SplitOnce(text, ' ').after.value_or("")));
  });
  return millis;
}

int64_t DiscoverMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  ApplyLimits("memory", bytes,
              [](const Path& folder) { return ReadNumber(folder / "memory.limit_in_bytes"); });
  ApplyLimits("", bytes, [](const Path& folder) { return ReadNumber(folder / "memory.max"); });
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

}  // namespace berth
