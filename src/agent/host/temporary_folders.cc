#include "agent/host/temporary_folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/launch_words.h"
#include "base/digest.h"
#include "base/programs.h"
#include "base/system.h"

namespace berth {
namespace {

constexpr size_t kMostSpares = 256;  // Of one account.
// Programs that clean /tmp take an old and empty folder for abandoned.
constexpr int64_t kSpareLifetimeS = 3600;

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

// Whatever is made in a folder, or removed from it, changes its time of modification.
bool IsUntouched(const TemporaryFolders::Folder& folder) {
  struct stat status {};
  return lstat(folder.path.c_str(), &status) == 0 && status.st_mode == (S_IFDIR | 0700) &&
         status.st_mtim.tv_sec == folder.modified_s && status.st_mtim.tv_nsec == 0;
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
  spares_.clear();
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

Result<TemporaryFolders::Folder> TemporaryFolders::Make(const Account& account) {
  const int64_t now_s = Micros(WallNow()) / 1'000'000;
  for (std::vector<Folder>& spares = spares_[account.uid]; !spares.empty();) {
    Folder spare = std::move(spares.back());
    spares.pop_back();
    if (IsUntouched(spare) && now_s < spare.modified_s + kSpareLifetimeS) return spare;
    rmdir(spare.path.c_str());
  }
  const std::string name = std::to_string(++last_name_);
  const auto make = [&] { return mkdirat(lock_.get(), name.c_str(), 0700) == 0; };
  bool made = lock_ && make();
  // The parent may have been cleared away.
  if (!made && (!lock_ || errno == ENOENT)) {
    RETURN_IF_ERROR(MakeParent());
    made = make();
  }
  // In the past, so that even a change in this tick of the clock shows.
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_OMIT}, {.tv_sec = now_s - 2}}};
  if (made && utimensat(lock_.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 &&
      (!account.is_other ||
       fchownat(lock_.get(), name.c_str(), account.uid, account.gid, AT_SYMLINK_NOFOLLOW) == 0))
    return Folder{parent_ / name, now_s - 2};
  return SystemError("cannot make a folder in " + place_.string());
}

bool TemporaryFolders::Remove(const Folder& folder, const Account& account) {
  std::vector<Folder>& spares = spares_[account.uid];
  if (spares.size() < kMostSpares && IsUntouched(folder)) {
    Folder spare{folder.path.parent_path() / std::to_string(++last_name_), folder.modified_s};
    if (rename(folder.path.c_str(), spare.path.c_str()) == 0) {
      spares.push_back(std::move(spare));
      return true;
    }
  }
  return rmdir(folder.path.c_str()) == 0 || errno == ENOENT;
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
