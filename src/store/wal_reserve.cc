#include "store/wal_reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>

namespace berth {
namespace {

// An allocation slows the next sync, so space is allocated in large steps.
constexpr int64_t kAllocationStep = 1 * kMiB;
// The index has one block for about 4,000 pages of the write-ahead log.
constexpr int64_t kIndexBlockBytes = 32 * kKiB;
constexpr int64_t kWalBytesPerIndexBlock = 15 * kMiB;

// Whether the disk has space for the file to grow to `bytes`. This is checked first because a
// failed fallocate on ext4 keeps the blocks that it got, which would leave none for other files.
bool CouldGrowTo(const Fd& file, int64_t bytes) {
  struct stat own {};
  struct statvfs disk {};
  if (fstat(file.get(), &own) != 0 || fstatvfs(file.get(), &disk) != 0 || disk.f_blocks == 0)
    return true;
  const auto free_blocks = geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
  return std::cmp_less_equal(bytes - own.st_blocks * S_BLKSIZE, free_blocks * disk.f_frsize);
}

// Returns false only if the disk is full. Any other error is left for the commit to find.
bool AllocateBlocks(const Fd& file, int64_t from, int64_t to) {
  if (TEMP_FAILURE_RETRY(fallocate(file.get(), FALLOC_FL_KEEP_SIZE, from, to - from)) == 0)
    return true;
  return errno != ENOSPC && errno != EDQUOT;
}

}  // namespace

Result<WalReserve> WalReserve::Open(const std::string& database) {
  WalReserve reserve;
  ASSIGN_OR_RETURN(reserve.wal_, OpenFile(database + "-wal", O_WRONLY));
  ASSIGN_OR_RETURN(reserve.index_, OpenFile(database + "-shm", O_WRONLY));
  return reserve;
}

bool WalReserve::AllocateFromEnd(int64_t bytes) {
  const int64_t size = lseek(wal_.get(), 0, SEEK_END);
  // If SQLite has truncated the file, that freed all blocks beyond its end.
  if (size < std::exchange(size_, size)) allocated_ = 0;
  return AllocateFromStart(size + bytes);
}

bool WalReserve::AllocateFromStart(int64_t bytes) {
  if (bytes <= allocated_) return true;
  const int64_t end = (bytes / kAllocationStep + 1) * kAllocationStep;
  if (!CouldGrowTo(wal_, end) ||
      !AllocateBlocks(index_, 0, (end / kWalBytesPerIndexBlock + 1) * kIndexBlockBytes) ||
      !AllocateBlocks(wal_, allocated_, end))
    return false;
  allocated_ = end;
  return true;
}

}  // namespace berth
