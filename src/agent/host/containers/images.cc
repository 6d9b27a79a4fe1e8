// images/DIGEST holds an image as umoci unpacks it. image-names/HASH, where HASH is the hash of an
// image's name, holds the digest that the name last resolved to.
#include "agent/host/containers/images.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/os/programs.h"
#include "base/os/system.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "text/proto_json/dialects.h"

namespace berth {
namespace {

constexpr Duration kImageLifetime = std::chrono::hours(7 * 24);
constexpr Duration kPullTimeout = std::chrono::hours(2);
constexpr int kLockRetryMs = 20;

Result<std::string> RunTool(const ImageTools& tools, std::vector<std::string> words) {
  Result<std::string> out =
      RunProgram({std::move(words), tools.environment}, kPullTimeout, tools.abandon_on);
  return out.ok() ? out
                  : Error(out.status().code(), "{}", MessageOfLogLine(MessageOf(out.status())));
}

// The reference to pass to skopeo. It always names a registry, because skopeo's other transports
// would let a job read this machine's files.
std::string SourceOf(const std::string& name, std::string_view digest) {
  if (digest.empty()) return "docker://" + name;
  const std::string_view tagged = SplitOnce(name, '@').before;
  return fmt::format("docker://{}@{}", tagged.substr(0, tagged.find(':', tagged.rfind('/') + 1)),
                     digest);
}

Result<Fd> LockShared(const Path& folder) {
  ASSIGN_OR_RETURN(Fd in_use, OpenFile(folder, O_RDONLY | O_DIRECTORY));
  if (flock(in_use.get(), LOCK_SH) != 0 || futimens(in_use.get(), nullptr) != 0)
    return SystemError("cannot lock " + folder.string());
  return in_use;
}

Result<Image> OpenImage(const Path& place) {
  Image image{.root = place / "rootfs"};
  ASSIGN_OR_RETURN(image.in_use, LockShared(place));
  const auto read = [&](const char* name, google::protobuf::Message& message) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(place / name));
    return ParseGoJson(name, text, message);
  };
  oci::Image described;
  oci::Runtime suggested;
  RETURN_IF_ERROR(read("image.json", described));
  RETURN_IF_ERROR(read("config.json", suggested));
  image.config = described.config();
  image.user = suggested.process().user();
  return image;
}

Status Download(const ImageTools& tools, const std::string& source, const Path& place) {
  ASSIGN_OR_RETURN(const auto work, MakeWorkFolder(tools.folder));
  // Name the folder through its descriptor, because neither skopeo nor umoci accepts a path with a
  // colon.
  const std::string here = fmt::format("/proc/{}/fd/{}", getpid(), work.second.get());
  const std::string layout = here + "/layout:image";
  const Path bundle = work.first / "bundle";
  const auto unpack = [&] {
    RETURN_IF_ERROR(RunTool(tools, {"skopeo", "copy", "--quiet", "--retry-times=2",
                                    "--remove-signatures", source, "oci:" + layout})
                        .status());
    ASSIGN_OR_RETURN(const std::string config,
                     RunTool(tools, {"skopeo", "inspect", "--config", "oci:" + layout}));
    RETURN_IF_ERROR(RunTool(tools, {"umoci", "unpack", "--image", layout, bundle}).status());
    RETURN_IF_ERROR(ReplaceFile(bundle / "image.json", config));
    // Sync before the rename, or a power loss could leave an image with empty files.
    if (syncfs(work.second.get()) != 0) return SystemError("cannot store it");
    // Another run may have pulled the same digest under a different name meanwhile.
    return rename(bundle.c_str(), place.c_str()) == 0 || Exists(place)
               ? Ok()
               : SystemError("cannot store it");
  };
  Status status = unpack();
  std::error_code ignored;
  std::filesystem::remove_all(work.first, ignored);
  return status;
}

// Waits for the lock on an image's name, so that the members of an array share one download.
Result<Fd> AwaitLock(const ImageTools& tools, const Path& file) {
  for (pollfd abandoned{tools.abandon_on, POLLIN}; abandoned.revents == 0;
       poll(&abandoned, 1, kLockRetryMs)) {
    Result<Fd> lock = LockFile(file);
    if (lock.status().code() != Code::kAlreadyExists) return lock;
  }
  return Error(Code::kCancelled, "it was stopped");
}

void SweepUnlocked(const Path& parent, const Path& bin, Time before) {
  for (const Path& folder : ListFolder(parent)) {
    const Result<Fd> fd = OpenFile(folder, O_RDONLY | O_DIRECTORY);
    struct stat status {};
    if (!fd.ok() || flock(fd->get(), LOCK_EX | LOCK_NB) != 0 || fstat(fd->get(), &status) != 0 ||
        Time(std::chrono::seconds(status.st_mtim.tv_sec)) >= before)
      continue;
    // The containers of a helper that was killed still have cgroups, which runc must remove.
    for (const Path& container : ListFolder(folder / "runc")) {
      RunProgram({{"runc", "--root", folder / "runc", "delete", "--force", container.filename()},
                  EnvironmentForPrograms()},
                 std::chrono::minutes(1))
          .IgnoreError();
    }
    // Rename the folder before deleting it, so that nobody finds it half deleted.
    const Path doomed = bin / RandomHex(8);
    std::error_code ignored;
    if (rename(folder.c_str(), doomed.c_str()) == 0) std::filesystem::remove_all(doomed, ignored);
  }
}

}  // namespace

Result<Image> EnsureImage(const ImageTools& tools, const std::string& name, v1::Pull pull) {
  const Path images = tools.folder / "images";
  const Path record = tools.folder / "image-names" / Hex(Digest(name));
  const auto cached = [&]() -> Result<Image> {
    ASSIGN_OR_RETURN(const std::string digest, ReadFile(record));
    return OpenImage(images / digest);
  };
  if (pull != v1::PULL_ALWAYS) {
    if (Result<Image> image = cached(); image.ok()) return image;
  }
  if (pull == v1::PULL_NEVER)
    return Error(Code::kNotFound, "it is not in the cache, and is never to be pulled");

  RETURN_IF_ERROR(MakeFolder(images, 0700));
  RETURN_IF_ERROR(MakeFolder(record.parent_path(), 0700));
  ASSIGN_OR_RETURN(const Fd lock, AwaitLock(tools, record.string() + ".lock"));
  if (pull != v1::PULL_ALWAYS) {
    if (Result<Image> image = cached(); image.ok()) return image;
  }
  const std::string_view pinned = SplitOnce(name, '@').after.value_or("");
  ASSIGN_OR_RETURN(const std::string manifest,
                   RunTool(tools, {"skopeo", "inspect", "--raw", SourceOf(name, pinned)}));
  const std::string digest = Hex(Sha256(manifest));
  if (!pinned.empty() && pinned != "sha256:" + digest)
    return Invalid("the registry gives another digest");
  // Download by digest, which skopeo verifies, so that no registry can put other content in the
  // place of another registry's image.
  if (!Exists(images / digest))
    RETURN_IF_ERROR(Download(tools, SourceOf(name, "sha256:" + digest), images / digest));
  if (ReadFile(record).value_or("") != digest) RETURN_IF_ERROR(ReplaceFile(record, digest));
  return OpenImage(images / digest);
}

Result<std::pair<Path, Fd>> MakeWorkFolder(const Path& folder) {
  const Path work = folder / "work" / RandomHex(8);
  RETURN_IF_ERROR(MakeFolder(work.parent_path(), 0700));
  RETURN_IF_ERROR(MakeFolder(work, 0755));
  ASSIGN_OR_RETURN(Fd in_use, LockShared(work));
  return std::pair(work, std::move(in_use));
}

void SweepImages(const Path& folder, Time now) {
  SweepUnlocked(folder / "images", folder / "work", now - kImageLifetime);
  SweepUnlocked(folder / "work", folder / "work", now - std::chrono::minutes(1));
}

std::string MessageOfLogLine(std::string_view line) {
  constexpr std::string_view kMark = " msg=\"";
  const size_t at = line.find(kMark);
  if (at == std::string_view::npos) return std::string(line);
  const size_t start = at + kMark.size();
  const std::string quoted(line.substr(start, line.rfind('"') - start));
  std::string message;
  return absl::CUnescape(quoted, &message) ? ToValidUtf8(message) : quoted;
}

}  // namespace berth
