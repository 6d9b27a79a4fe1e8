#include "agent/host/temporary_folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/launch_words.h"
#include "base/digest.h"
#include "base/programs.h"

namespace berth {
namespace {

// find follows no link, whatever the depth. Go's module cache, for one, has read-only folders.
constexpr const char* kEmptyScript =
    R"(find "$0" -xdev -type d ! -perm -700 -exec chmod u+rwx {} \; ; find "$0" -xdev -mindepth 1 -delete)";
// Root needs no chmod, which would follow a link that an owner put in a folder's place.
constexpr const char* kEmptyScriptForRoot = R"(find "$0" -xdev -mindepth 1 -delete)";

const char* EmptyScript() { return geteuid() == 0 ? kEmptyScriptForRoot : kEmptyScript; }

std::string PathVariable() { return fmt::format("PATH={}", kDefaultPath); }

std::string PrefixOf(const Path& agent_folder) {
  return fmt::format("berth-{}-", Hex(Digest(agent_folder.string())).substr(0, 6));
}

void RemoveTree(const Path& folder, Duration limit) {
  if (rmdir(folder.c_str()) == 0 || errno == ENOENT) return;
  RunProgram({{"/bin/sh", "-c", EmptyScript(), folder}, {PathVariable()}}, limit).IgnoreError();
  rmdir(folder.c_str());
}

}  // namespace

TemporaryFolders::TemporaryFolders(const Path& agent_folder) : prefix_(PrefixOf(agent_folder)) {}

TemporaryFolders::~TemporaryFolders() {
  if (lock_) RemoveTree(parent_, std::chrono::seconds(5));
}

void TemporaryFolders::SetPlace(Path place) {
  if (std::exchange(place_, place) == place) return;
  // Runs may still be using the old parent, which must then stay locked.
  if (lock_ && rmdir(parent_.c_str()) != 0) former_locks_.push_back(std::move(lock_));
  lock_ = Fd();
}

Status TemporaryFolders::MakeParent() {
  std::string name = place_ / (prefix_ + "XXXXXX");
  if (mkdtemp(name.data()) == nullptr)
    return SystemError("cannot make a folder in " + place_.string());
  parent_ = name;
  ASSIGN_OR_RETURN(lock_, OpenFile(parent_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  flock(lock_.get(), LOCK_SH | LOCK_NB);
  return fchmod(lock_.get(), 0711) == 0 ? Ok() : SystemError("cannot set up " + name);
}

Result<Path> TemporaryFolders::Make(RunId run, const Account& account) {
  const std::string name = fmt::format("{}_{}-{}", run.job.number, run.job.index, run.run);
  const auto make = [&] { return mkdirat(lock_.get(), name.c_str(), 0700) == 0; };
  bool made = lock_ && make();
  // The parent may have been cleared away.
  if (!made && (!lock_ || errno == ENOENT)) {
    RETURN_IF_ERROR(MakeParent());
    made = make();
  }
  if (made && (!account.is_other || fchownat(lock_.get(), name.c_str(), account.uid, account.gid,
                                             AT_SYMLINK_NOFOLLOW) == 0))
    return parent_ / name;
  return SystemError("cannot make a folder in " + place_.string());
}

void TemporaryFolders::Empty(const Path& folder, const Account& account) {
  const std::string path = PathVariable();
  const std::array<const char*, 2> environment = {path.c_str(), nullptr};
  if (BecomeAccount(account))
    execle("/bin/sh", "sh", "-c", EmptyScript(), folder.c_str(), nullptr, environment.data());
}

void TemporaryFolders::Sweep(const Path& agent_folder, const Path& place) {
  const std::string prefix = PrefixOf(agent_folder);
  for (const Path& folder : ListFolder(place)) {
    if (!folder.filename().string().starts_with(prefix)) continue;
    const Result<Fd> fd = OpenFile(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat status {};
    if (fd.ok() && fstat(fd->get(), &status) == 0 && status.st_uid == geteuid() &&
        flock(fd->get(), LOCK_EX | LOCK_NB) == 0)
      RemoveTree(folder, std::chrono::minutes(1));
  }
}

}  // namespace berth
