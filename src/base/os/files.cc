#include "base/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/quantity.h"

namespace berth {

Fd::~Fd() {
  const int error = errno;
  if (fd_ >= 0) close(fd_);
  errno = error;
}

Result<Fd> OpenFile(const Path& path, int flags, mode_t mode) {
  Fd fd(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return SystemError("cannot open " + path.string());
  return fd;
}

Result<std::string> ReadFile(const Path& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  std::string data;
  std::array<char, 16 * kKiB> buffer;
  while (data.size() <= limit) {
    const ssize_t length = TEMP_FAILURE_RETRY(read(fd.get(), buffer.data(), buffer.size()));
    if (length < 0) return SystemError("cannot read " + path.string());
    if (length == 0) return data;
    data.append(buffer.data(), length);
  }
  return Invalid("{} is larger than the limit of {}", path.string(),
                 FormatBytes(static_cast<int64_t>(limit)));
}

bool WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t length = TEMP_FAILURE_RETRY(write(fd, data.data(), data.size()));
    if (length < 0) return false;
    data.remove_prefix(length);
  }
  return true;
}

Status WriteFile(const Path& path, std::string_view data) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_WRONLY));
  return WriteAll(fd.get(), data) ? Ok() : SystemError("cannot write " + path.string());
}

Status ReplaceFile(const Path& path, std::string_view data) {
  const Path temporary = path.string() + ".new";
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW));
  Status status = WriteAll(fd.get(), data) && fsync(fd.get()) == 0
                      ? MoveFile(temporary, path)
                      : SystemError("cannot write " + path.string());
  if (!status.ok()) unlink(temporary.c_str());
  return status;
}

Status MoveFile(const Path& from, const Path& path) {
  if (rename(from.c_str(), path.c_str()) != 0) return SystemError("cannot write " + path.string());
  ASSIGN_OR_RETURN(const Fd folder, OpenFile(path.parent_path() / ".", O_RDONLY | O_DIRECTORY));
  return fsync(folder.get()) == 0 ? Ok() : SystemError("cannot write " + path.string());
}

Status MakeFolder(const Path& path, mode_t mode) {
  if (!Exists(path.parent_path()) && path.has_relative_path()) {
    RETURN_IF_ERROR(MakeFolder(path.parent_path(), mode));
  }
  // The mode is set again because mkdir applies the umask.
  if (mkdir(path.c_str(), mode) == 0 ? chmod(path.c_str(), mode) == 0 : errno == EEXIST)
    return Ok();
  return SystemError("cannot make the folder " + path.string());
}

std::vector<Path> ListFolder(const Path& path) {
  std::vector<Path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

bool Exists(const Path& path) { return access(path.c_str(), F_OK) == 0; }

// These are open file description (OFD) locks. Unlike flock's, they can be tested without being
// taken.
Result<Fd> LockFile(const Path& path) {
  ASSIGN_OR_RETURN(Fd fd, OpenFile(path, O_RDWR | O_CREAT));
  flock lock{.l_type = F_WRLCK};
  if (fcntl(fd.get(), F_OFD_SETLK, &lock) == 0) return fd;
  if (errno != EAGAIN && errno != EACCES) return SystemError("cannot lock " + path.string());
  return Error(Code::kAlreadyExists, "{} is locked", path.string());
}

bool IsLocked(const Path& path) {
  const auto fd = OpenFile(path, O_RDONLY);
  flock lock{.l_type = F_RDLCK};
  return fd.ok() && fcntl(fd->get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Status AwaitUnlocked(const Path& path) {
  ASSIGN_OR_RETURN(const Fd fd, OpenFile(path, O_RDONLY));
  flock lock{.l_type = F_RDLCK};
  if (TEMP_FAILURE_RETRY(fcntl(fd.get(), F_OFD_SETLKW, &lock)) == 0) return Ok();
  return SystemError("cannot wait for " + path.string());
}

}  // namespace berth
