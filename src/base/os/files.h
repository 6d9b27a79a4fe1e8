// File operations whose errors name the path. Every descriptor is opened with O_CLOEXEC.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/limits.h"
#include "base/status.h"

namespace berth {

using Path = std::filesystem::path;

// Owns a file descriptor, or nothing.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

Result<Fd> OpenFile(const Path& path, int flags, mode_t mode = 0600);

// Fails if the file is larger than `limit` bytes, and then reads little more than that.
Result<std::string> ReadFile(const Path& path, size_t limit = limits::kFileBytes);

// Leaves errno set when it returns false.
[[nodiscard]] bool WriteAll(int fd, std::string_view data);

// Writes to an existing file, such as a cgroup's control file, without truncating or syncing it.
Status WriteFile(const Path& path, std::string_view data);

// Creates or replaces a file atomically: after a crash or a power loss it has either its old or its
// new contents. Its mode is 0600.
Status ReplaceFile(const Path& path, std::string_view data);

// Renames a file within one file system. On success the new name survives a power loss.
Status MoveFile(const Path& from, const Path& path);

// Makes the folder, and its parents, unless they exist.
Status MakeFolder(const Path& path, mode_t mode);

// Empty if the folder cannot be read.
std::vector<Path> ListFolder(const Path& path);

bool Exists(const Path& path);

// Takes an exclusive lock, which lasts until the descriptor is closed or the process ends. Creates
// the file if it is missing. kAlreadyExists if the lock is already held.
Result<Fd> LockFile(const Path& path);
bool IsLocked(const Path& path);
// Blocks until nobody holds the lock.
Status AwaitUnlocked(const Path& path);

}  // namespace berth
