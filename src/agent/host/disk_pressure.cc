#include "agent/host/disk_pressure.h"

#include <ftw.h>
#include <sys/stat.h>

#include "agent/output_budget.h"

namespace berth {
namespace {

// How fast runs can fill a disk, at the most.
constexpr int64_t kBytesPerMicrosecond = 4000;
constexpr Duration kShortestDiskPause = std::chrono::milliseconds(20);
constexpr Duration kLongestDiskPause = std::chrono::seconds(2);
constexpr Duration kPatienceWithMeasuring = std::chrono::minutes(1);
// Measuring may take one part in so many of the time, on a disk that stays nearly full.
constexpr int kPartForMeasuring = 10;
constexpr Duration kLeastPauseAfterMeasuring = std::chrono::milliseconds(500);

// In a helper, which has one thread.
int64_t SizeOnDisk(const Path& folder) {
  static int64_t bytes = 0;
  bytes = 0;
  const auto add = [](const char* /*name*/, const struct stat* status, int type, FTW* /*at*/) {
    if (type != FTW_NS) bytes += status->st_blocks * S_BLKSIZE;
    return 0;
  };
  nftw(folder.c_str(), add, /*descriptors=*/64, FTW_PHYS | FTW_MOUNT);
  return bytes;
}

}  // namespace

bool DiskPressure::IsDue(const Path& place, SteadyTime now) {
  if (helper_ != nullptr || now < due_) return false;
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(place, unknown);
  disk_bytes_ = static_cast<int64_t>(disk.capacity);
  const int64_t spare =
      unknown ? INT64_MAX : static_cast<int64_t>(disk.available) - RoomToLeave(disk_bytes_);
  due_ = now +
         std::clamp(Duration(spare / kBytesPerMicrosecond), kShortestDiskPause, kLongestDiskPause);
  return spare < 0;
}

void DiskPressure::Measure(std::vector<Folder> folders, SteadyTime now) {
  folders_ = std::move(folders);
  const auto measure = [&](const HelperContext& keeper) {
    agent::HelperNews news;
    for (const Folder& folder : folders_) news.add_sizes_bytes(SizeOnDisk(folder.path));
    keeper.Tell(news);
  };
  if (folders_.empty()) return;
  auto helper = helpers_.Start({.name = "berth-measure", .work = measure});
  if (!helper.ok()) return;
  helper_ = *std::move(helper);
  began_at_ = now;
  due_ = now + kPatienceWithMeasuring;
}

std::optional<DiskPressure::Culprit> DiskPressure::TakeCulprit(SteadyTime now) {
  if (helper_ == nullptr || (helper_->is_alive() && now < due_)) return std::nullopt;
  std::optional<Culprit> worst;
  for (size_t at = 0; const int64_t bytes : helper_->Hear().sizes_bytes()) {
    const Folder& folder = folders_.at(at++);
    const int64_t share =
        std::max(folder.reserved_bytes,
                 static_cast<int64_t>(folder.part * static_cast<double>(disk_bytes_)));
    if (bytes - share > (worst ? worst->bytes - worst->share_bytes : 0))
      worst = {folder.run, bytes, share};
  }
  helper_.reset();
  due_ = now + std::max(kLeastPauseAfterMeasuring, kPartForMeasuring * (now - began_at_));
  return worst;
}

}  // namespace berth
