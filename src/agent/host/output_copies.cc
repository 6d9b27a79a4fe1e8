#include "agent/host/output_copies.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/host/terminal.h"
#include "model/agent_protocol.h"
#include "model/workflow_rules.h"

namespace berth {
namespace {

// While it lasts, this process has the rights and the umask of a job.
class Impersonation {
 public:
  Impersonation(const Account& account, mode_t mask)
      : is_other_(account.is_other), mask_(umask(mask)) {
    if (!is_other_) return;
    groups_.resize(getgroups(0, nullptr));
    BERTH_CHECK(getgroups(static_cast<int>(groups_.size()), groups_.data()) >= 0);
    works_ = setgroups(account.groups.size(), account.groups.data()) == 0 &&
             setegid(account.gid) == 0 && seteuid(account.uid) == 0;
  }
  Impersonation(const Impersonation&) = delete;
  Impersonation& operator=(const Impersonation&) = delete;

  ~Impersonation() {
    umask(mask_);
    if (!is_other_) return;
    BERTH_CHECK(seteuid(0) == 0 && setegid(group_) == 0);
    setgroups(groups_.size(), groups_.data());
  }

  bool works() const { return works_; }

 private:
  bool is_other_;
  mode_t mask_;
  gid_t group_ = getegid();
  std::vector<gid_t> groups_;
  bool works_ = true;
};

std::string ValueInPath(const agent::Launch& launch, char letter) {
  const JobId id = FromMessage(launch.id()).job;
  switch (letter) {
    case 'j': return ShortId(id, launch.is_array());
    case 'A': return std::to_string(id.number);
    case 'a': return std::to_string(id.index);
    case 'u': return launch.owner();
    case 'N': return launch.node();
    default: break;
  }
  std::string name = launch.spec().name();
  std::ranges::replace(name, '/', '_');
  return name;
}

// Through /proc/self/fd it could reach what the keeper has open for others.
Result<Fd> OpenWithoutMagicLinks(const Path& path, int flags) {
  const open_how how{static_cast<uint64_t>(flags | O_CLOEXEC), 0666, RESOLVE_NO_MAGICLINKS};
  Fd fd(static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
  if (fd) return fd;
  if (errno == ELOOP) return Invalid("{} is not a plain file", path.string());
  // Before Linux 5.6, and under some filters of system calls.
  return errno == ENOSYS || errno == EPERM ? OpenFile(path, flags, 0666)
                                           : SystemError("cannot open " + path.string());
}

// The keeper must not wait for a reader, nor write as root where the kernel takes that as a
// command.
bool IsPlainFile(const Fd& fd) {
  struct stat status {};
  struct statfs system {};
  return fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode) &&
         fstatfs(fd.get(), &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
         system.f_type != SYSFS_MAGIC && system.f_type != CGROUP_SUPER_MAGIC &&
         system.f_type != CGROUP2_SUPER_MAGIC;
}

Result<Fd> OpenCopy(const agent::Launch& launch, const Path& directory,
                    const std::string& pattern) {
  bool is_own = !launch.is_array();
  ASSIGN_OR_RETURN(const Path written, FillPath(pattern, [&](char letter) {
                     is_own = is_own || letter == 'j' || letter == 'a';
                     return ValueInPath(launch, letter);
                   }));
  if (written.is_relative() && !Exists(directory))
    return Error(Code::kNotFound, "{} does not exist", directory.string());
  const Path path = directory / written;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  // A further run adds to the file, and so do members that share it.
  const int truncates = is_own && launch.id().run() == 1 ? O_TRUNC : 0;
  ASSIGN_OR_RETURN(Fd fd, OpenWithoutMagicLinks(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK |
                                                          O_NOCTTY | truncates));
  if (path != "/dev/null" && !IsPlainFile(fd))
    return Invalid("{} is not a plain file", path.string());
  return fd;
}

}  // namespace

Result<std::array<Fd, 2>> OpenOutputCopies(const agent::Launch& launch, const Account& account) {
  const v1::JobSpec& spec = launch.spec();
  std::array<Fd, 2> files;
  if (spec.stdout_path().empty() && spec.stderr_path().empty()) return files;
  const Impersonation as_job(account, spec.has_umask() ? spec.umask() : 022);
  if (!as_job.works()) return SystemError("cannot become " + account.name);
  const Path directory = spec.directory().empty() ? account.home : spec.directory();
  if (!spec.stdout_path().empty()) {
    ASSIGN_OR_RETURN(files[0], OpenCopy(launch, directory, spec.stdout_path()));
    files[1] = Duplicate(files[0].get());
  }
  if (!spec.stderr_path().empty()) {
    ASSIGN_OR_RETURN(files[1], OpenCopy(launch, directory, spec.stderr_path()));
  }
  return files;
}

}  // namespace berth
